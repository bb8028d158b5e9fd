"""Math in kernels, against NumPy's in a wider type."""

import ml_dtypes
import numpy as np
import pytest

from sparsewave.bundle.chips import Target
from sparsewave.bundle.elements import FLOATS, dtype_of
from tests.support.handwritten import run_body

THREADS = 256
COUNT = 16 * THREADS
UNARY = {
    "math.absf": (np.abs, 0),
    "math.floor": (np.floor, 0),
    "math.ceil": (np.ceil, 0),
    "math.roundeven": (np.rint, 0),
    "math.sqrt": (np.sqrt, 0.51),
    "math.rsqrt": (lambda x: 1 / np.sqrt(x), 1.5),
    "math.exp": (np.exp, 1.5),
    "math.exp2": (np.exp2, 1.5),
    "math.expm1": (np.expm1, 1.5),
    "math.tanh": (np.tanh, 1.5),
    "math.log": (np.log, 0.6),
    "math.log2": (np.log2, 0.6),
    "math.log10": (np.log10, 0.6),
    "math.log1p": (np.log1p, 1),
}


def maximum(x, y):
    """NumPy's does not order the two zeros."""
    return np.where((x == 0) & (y == 0), x + y, np.maximum(x, y))


BINARY = {
    "math.powf": (np.power, 1.5),
    "math.copysign": (np.copysign, 0),
    "arith.maximumf": (maximum, 0),
    "arith.minimumf": (lambda x, y: -maximum(-x, -y), 0),
}
"""Each with the error that it may have, in units of the last place."""


def special_values(dtype):
    limits = ml_dtypes.finfo(dtype)
    sizes = [0, 0.5, 1, 2, 3, 2.5, np.inf, limits.max, limits.tiny, limits.smallest_subnormal]
    return np.array([*sizes, *(-float(size) for size in sizes), np.nan], float)


def samples(dtype):
    """Pairs of special values, then of every size, near 1, and near the limits of exp and pow."""
    random, limits, share = np.random.default_rng(0), ml_dtypes.finfo(dtype), COUNT // 4
    lowest, highest = np.log([float(limits.smallest_subnormal), float(limits.max)])
    logarithms = random.uniform(lowest - 1, highest + 1, (3, share))
    x = np.concatenate(
        [
            np.exp(logarithms[0]) * random.choice([-1, 1], share),
            logarithms[1],
            random.uniform(0.6, 1.5, share),
            random.normal(size=share),
        ]
    ).astype(dtype)
    y = random.uniform(lowest, highest, COUNT) / np.log(np.abs(x.astype(float)))
    y[::3] = np.rint(y[::3])
    for array, grid in zip((x, y), np.meshgrid(*[special_values(dtype)] * 2), strict=True):
        array[: grid.size] = grid.ravel()
    return x, y.astype(dtype)


def errors_in_ulps(computed, exact):
    """Infinite where a NaN, an infinity or the sign of a zero is wrong."""
    limits, wide = ml_dtypes.finfo(computed.dtype), computed.astype(np.longdouble)
    exponent = np.frexp(np.maximum(np.abs(exact), float(limits.tiny)))[1]
    errors = np.abs(wide - exact) / np.ldexp(np.longdouble(limits.eps), exponent - 1)
    rounded = exact.astype(float).astype(computed.dtype).astype(float)
    errors[np.isnan(errors)] = np.inf
    errors[(wide == rounded) & np.isinf(wide) | np.isnan(wide) & np.isnan(exact)] = 0
    errors[(wide == 0) & (np.signbit(wide) != np.signbit(exact))] = np.inf
    return errors


@pytest.mark.parametrize("chip", ["gfx942", "gfx1101"])
@pytest.mark.parametrize("element", FLOATS)
@np.errstate(all="ignore")
def test_accuracy(chip, element):
    functions = UNARY | BINARY
    lines = ["%a = memref.load %x[%i] : !x", "%b = memref.load %y[%i] : !y"]
    for at, name in enumerate(functions):
        lines.append(f"%r{at} = {name} {'%a' if name in UNARY else '%a, %b'} : {element}")
        lines.append(f"memref.store %r{at}, %out{at}[%i] : !out{at}")
    x, y = samples(dtype_of(element))
    outputs = {f"out{at}": np.zeros_like(x) for at in range(len(functions))}
    run_body("\n".join(lines), Target.of(chip), COUNT // THREADS, THREADS, x=x, y=y, **outputs)

    wrong = {}
    for (name, (function, allowed)), computed in zip(
        functions.items(), outputs.values(), strict=True
    ):
        operands = (x,) if name in UNARY else (x, y)
        exact = function(*(operand.astype(float).astype(np.longdouble) for operand in operands))
        errors = errors_in_ulps(computed, exact)
        if errors[worst := errors.argmax()] > allowed:
            wrong[name] = f"{errors[worst]:.2f} at {x[worst]!r}, {y[worst]!r}: {computed[worst]!r}"
    assert not wrong


@pytest.mark.parametrize("chip", ["gfx90a", "gfx942", "gfx1030", "gfx1101", "gfx1201"])
@pytest.mark.parametrize("element", ["f16", "bf16"])
@np.errstate(all="ignore")
def test_conversions_round_to_nearest_even(chip, element):
    x = np.random.default_rng(0).integers(2**32, size=COUNT, dtype="u4")
    x[::2] = x[::2] & 0xFFFF0000 | 0x8000  # Halfway between two bf16.
    x, narrow = x.view("f4"), np.zeros(COUNT, dtype_of(element))
    expected = x.astype(narrow.dtype).astype("f4")
    body = f"""%a = memref.load %x[%i] : !x
               %n = arith.truncf %a : f32 to {element}
               memref.store %n, %narrow[%i] : !narrow
               %w = arith.extf %n : {element} to f32
               memref.store %w, %x[%i] : !x"""
    run_body(body, Target.of(chip), COUNT // THREADS, THREADS, x=x, narrow=narrow)
    np.testing.assert_array_equal(narrow.astype("f4"), expected)
    np.testing.assert_array_equal(x, expected)
