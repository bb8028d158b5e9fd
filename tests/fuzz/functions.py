"""Seeded random functions for `aggregate` and `map_entries`, and the plain loop that they mean."""

import random
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace

import numpy as np

from sparsewave.runtime.matrices.csr import Csr

LENGTHS = (0, 3, 1, 0, 300, 17, 2, 0, 0, 70, 5, 33, 4, 1, 0)
ROWS, COLUMNS = len(LENGTHS), 320
REDUCTIONS = ("sum", "min", "softmax", None, "mean", "max", "any")
"""None stands for `map_entries`."""

_UNARY = (
    *("-({})", "abs({})", "np.tanh({})", "np.exp(np.tanh({}))", "np.sqrt(abs({}) + 1)"),
    *("np.log1p(abs({}))", "np.square({})", "np.clip({}, -1.25, 0.75)", "np.maximum({}, 0)"),
)
_BINARY = (
    *("({}) + ({})", "({}) - ({})", "({}) * ({})", "({}) / (abs({}) + 1)"),
    *("np.minimum({}, {})", "np.maximum({}, {})"),
)
_CONDITIONS = (
    *("e.col % 3 == 1", "e.row < e.col", "e.value > 0", "m[e.col]", "~m[e.col] | (u[e.row] <= 0)"),
    *("(n[e.col] // 2 > 0) & (e.row != 9)", "np.isnan(v[e.col])"),
)
_PARAMETERS = "u, v, w, n, m, c, x, y, bias, p, q, left, right"


@dataclass(frozen=True)
class RandomFunction:
    """Inputs are multiples of 1/8, so that comparing them is exact. Some are inf or NaN."""

    seed: int

    @property
    def reduce(self):
        return REDUCTIONS[self.seed % len(REDUCTIONS)]

    @property
    def shape(self):
        """The heads and the features. With 7 reductions and 4 ranks, 28 seeds give every pair."""
        choose = random.Random(self.seed).choice
        heads, features = choose((2, 3)), choose((3, 8, 20, 40))
        return ((), (features,), (), (heads, features))[self.seed % 4]

    @property
    def dtype(self):
        return np.dtype("float64" if self.seed % 3 == 2 else "float32")

    @cached_property
    def matrix(self):
        generator = np.random.default_rng(self.seed)
        columns = [np.sort(generator.choice(COLUMNS, length, replace=False)) for length in LENGTHS]
        values = self._floats(generator, sum(LENGTHS))
        values[[2, 395]] = np.inf, np.nan
        return Csr.from_arrays(
            np.cumsum((0, *LENGTHS)), np.concatenate(columns), values, (ROWS, COLUMNS)
        )

    @cached_property
    def operands(self):
        generator, shape, csr = np.random.default_rng([self.seed, 1]), self.shape, self.matrix
        heads, depth = shape[:-1], int(generator.choice((4, 5, 36, 136)))
        shapes = {
            "u": (ROWS,),
            "v": (COLUMNS,),
            "w": (csr.nnz,),
            "bias": shape,
            "x": (COLUMNS, *shape),
            "y": (ROWS, *shape),
            "p": (ROWS, *heads, depth),
            "q": (COLUMNS, *heads, depth),
            "left": (COLUMNS, *heads),
            "right": (ROWS, *heads),
        }
        arrays = {name: self._floats(generator, each) for name, each in shapes.items()}
        # The longest row stays finite, since one NaN would hide all that went wrong in it.
        spare = np.setdiff1d(np.arange(COLUMNS), csr.columns[csr.offsets[4] : csr.offsets[5]])
        for name in ("v", "x", "left"):
            arrays[name][generator.choice(spare, 3, replace=False)] = np.reshape(
                [np.inf, -np.inf, np.nan], (3, *[1] * (arrays[name].ndim - 1))
            )
        arrays["p"] /= 16
        arrays |= {"n": generator.integers(-5, 6, COLUMNS, np.int32), "c": 0.375}
        arrays["m"] = generator.random(COLUMNS) < 0.5
        return [arrays[name] for name in _PARAMETERS.split(", ")]

    @cached_property
    def source(self):
        """The function, the epilogue or None, and `empty`."""
        chance, shape = random.Random(self.seed), self.shape
        scalars = ["e.value", "e.value", "v[e.col]", "v[e.col]", "u[e.row]", "c * v[e.col]"]
        narrow = [*scalars, "left[e.col] + right[e.row]"] if len(shape) == 2 else scalars
        if self.seed % 4 == 2 or (shape and chance.random() < 0.5):
            narrow = [*narrow, *["(p[e.row] * q[e.col]).sum(-1)"] * 4, "w[e.index]"]

        def tree(leaves, depth):
            kind = chance.choice("ubbw") if depth else None
            if kind == "u":
                return chance.choice(_UNARY).format(tree(leaves, depth - 1))
            if kind is None:
                return chance.choice(leaves)
            form = f"np.where({chance.choice(_CONDITIONS)}, {{}}, {{}})"
            form = chance.choice(_BINARY) if kind == "b" else form
            return form.format(tree(leaves, depth - 1), tree(leaves, chance.randrange(depth)))

        term = factor = tree(narrow, 2)
        if shape:
            factor = f"({factor} + 0 * right[e.row])[..., None]" if len(shape) == 2 else factor
            term = chance.choice(_BINARY).format(
                factor, tree(["x[e.col]", "x[e.col] * bias", "y[e.row] - x[e.col]"], 1)
            )
        if self.reduce == "softmax":
            term = f"(np.where({chance.choice(_CONDITIONS)}, -np.inf, {tree(narrow, 1)}), {term})"
        elif self.reduce == "any":
            term = f"({term}) > 1.3"
        elif self.reduce is None:
            term = f"({term}){'.sum(-1)' * len(shape)}"
        epilogues = [
            None,
            None,
            "np.maximum(t + bias, 0)",
            "t * c - y[row]",
            "np.where(row % 2 == 0, t, u[row])",
        ]
        epilogues += ["(t * y[row]).sum(-1)"] * bool(shape)
        epilogue = chance.choice(epilogues) if self.reduce not in (None, "any") else None
        empty = chance.choice((None, -2.5)) if self.reduce not in (None, "any") else None
        return (
            f"lambda e, {_PARAMETERS}: {term}",
            epilogue and f"lambda t, row, {_PARAMETERS}: {epilogue}",
            empty,
        )

    @property
    def functions(self):
        return [text and eval(text, {"np": np}) for text in self.source[:2]]

    @cached_property
    def expected(self):
        """The plain loop's results, and for each the size of what was added up to give it."""
        (function, epilogue), csr, operands = self.functions, self.matrix, self.operands
        results, sizes = [], []
        with np.errstate(all="ignore"):
            entries = [
                SimpleNamespace(row=row, col=int(csr.columns[at]), index=at, value=csr.values[at])
                for row in range(ROWS)
                for at in range(csr.offsets[row], csr.offsets[row + 1])
            ]
            terms = [function(entry, *operands) for entry in entries]
            if self.reduce is None:
                return np.array(terms), np.full(len(terms), 1.0 + np.prod(self.shape))
            for row in range(ROWS):
                total, size = self._reduced(terms[csr.offsets[row] : csr.offsets[row + 1]])
                results.append(epilogue(total, row, *operands) if epilogue else total)
                sizes.append(np.full(np.shape(results[-1]), size * (1 + np.size(total))))
        return np.array(results), np.array(sizes)

    def check(self, result):
        (expected, sizes), message = self.expected, f"seed {self.seed}: {self.source}"
        assert result.dtype == (bool if self.reduce == "any" else self.dtype), message
        assert result.shape == expected.shape, message
        is_finite = np.isfinite(expected)
        np.testing.assert_array_equal(result[~is_finite], expected[~is_finite], message)
        allowed = 16 * np.finfo(self.dtype).eps * (sizes + np.abs(expected))[is_finite]
        errors = np.abs(result[is_finite].astype(float) - expected[is_finite])
        assert np.all(errors <= allowed), message

    def _reduced(self, terms):
        if not terms:
            identity = {"max": -np.inf, "min": np.inf, "any": False}.get(self.reduce, 0.0)
            return np.full(self.shape, identity if self.source[2] is None else self.source[2]), 1
        if self.reduce == "softmax":
            scores, terms = (np.array(part, float) for part in zip(*terms, strict=True))
            scores = scores.reshape(*scores.shape, *[1] * (terms.ndim - scores.ndim))
            weights = np.exp(scores - scores.max(0))
            total = np.where(scores.max(0) == -np.inf, 0, (weights * terms).sum(0) / weights.sum(0))
        else:
            terms = np.array(terms, bool if self.reduce == "any" else float)
            total = getattr(np, self.reduce)(terms, axis=0)
        sizes = np.abs(np.where(np.isfinite(terms), terms, 0))
        return total, 1 + (sizes.sum(0) if self.reduce == "sum" else sizes).max()

    def _floats(self, generator, shape):
        return np.asarray(generator.integers(-16, 17, shape) / 8, self.dtype)
