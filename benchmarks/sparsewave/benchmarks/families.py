"""Seeded sparsity patterns, each standing for one kind of workload.

`shrink` divides the number of rows, roughly, and keeps the character of the pattern.
"""

import itertools
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from sparsewave.benchmarks import masks

MOST_SHRINK = 20_000


class Sparsity(NamedTuple):
    """A square matrix's structure, in CSR."""

    offsets: NDArray[Any]
    columns: NDArray[Any]


def stencil7(_: Generator, shrink: int) -> Sparsity:
    return _grid(_side(160, shrink), axes_crossed=1)


def stencil27(_: Generator, shrink: int) -> Sparsity:
    return _grid(_side(100, shrink), axes_crossed=3)


def fem3dof(_: Generator, shrink: int) -> Sparsity:
    return _grid(_side(56, shrink), axes_crossed=3, unknowns=3)


def fem6dof(_: Generator, shrink: int) -> Sparsity:
    return _grid(_side(30, shrink), axes_crossed=3, unknowns=6)


def road(random: Generator, shrink: int) -> Sparsity:
    size = 8_000_000 // shrink
    rows = np.repeat(np.arange(size), random.integers(1, 5, size))
    return _from_entries(rows, _near(random, rows, 300, size), size)


def circuit(random: Generator, shrink: int) -> Sparsity:
    size, rail_length = 3_000_000 // shrink, 350_000 // shrink
    rows = np.repeat(np.arange(size), 6)
    rails = random.choice(size, 8, replace=False)
    rail_columns = [random.choice(size, rail_length, replace=False) for _ in rails]
    return _from_entries(
        np.concatenate([rows, np.repeat(rails, rail_length)]),
        np.concatenate([_near(random, rows, 2000, size), *rail_columns]),
        size,
    )


def rmat20(random: Generator, shrink: int) -> Sparsity:
    levels = (2**20 // shrink).bit_length() - 1
    size, edges = 2**levels, 16 * 2**levels
    rows, columns = np.zeros((2, edges), np.int32)
    for _ in range(levels):
        # The quadrants, in reading order, take 57, 19, 19 and 5 of a hundred edges.
        draw = random.integers(100, size=edges, dtype=np.uint16)
        is_low = draw >= 76
        rows += rows
        rows += is_low
        columns += columns
        columns += (draw >= 57) ^ is_low ^ (draw >= 95)
    labels = random.permutation(size)
    return _from_entries(labels[rows], labels[columns], size)


def uniform(random: Generator, shrink: int) -> Sparsity:
    size = 1_000_000 // shrink
    rows = np.repeat(np.arange(size), 16)
    return _from_entries(rows, random.integers(size, size=len(rows)), size)


def pruned(random: Generator, shrink: int, kept: float = 0.1) -> Sparsity:
    size = round(4096 / shrink**0.5)
    return _from_mask(random.random((size, size), np.float32) < kept)


def communities(random: Generator, shrink: int, is_shuffled: bool = False) -> Sparsity:
    size = 120_000 // shrink
    group = min(2000, size)
    degrees = np.minimum(random.lognormal(np.log(200) - 0.5, 1, size), size).astype(np.int64) + 1
    rows = np.repeat(np.arange(size), degrees)
    first = rows // group * group
    inside = first + random.integers(np.minimum(group, size - first))
    is_inside = random.random(len(rows), np.float32) < 0.8
    columns = np.where(is_inside, inside, random.integers(size, size=len(rows)))
    labels = random.permutation(size) if is_shuffled else np.arange(size)
    return _from_entries(labels[rows], labels[columns], size)


def _masked(name: str, random: Generator, shrink: int) -> Sparsity:
    tokens = np.arange(masks.token_count(shrink), dtype=np.int16)
    return _from_mask(masks.MASKS[name](random, len(tokens), np.asarray)(tokens[:, None], tokens))


FAMILIES: Mapping[str, Callable[[Generator, int], Sparsity]] = {
    **{each.__name__: each for each in (stencil7, stencil27, fem3dof, fem6dof, road, circuit)},
    **{each.__name__: each for each in (rmat20, uniform, communities)},
    "communities-shuffled": partial(communities, is_shuffled=True),
    "pruned": pruned,
    "pruned-70": partial(pruned, kept=0.3),
    **{name: partial(_masked, name) for name in masks.MASKS},
}


def _side(full: int, shrink: int) -> int:
    return max(3, round(full / float(np.cbrt(shrink))))


def _grid(side: int, axes_crossed: int, unknowns: int = 1) -> Sparsity:
    """A cube of points, each coupled to those a step away along at most `axes_crossed` axes."""
    cube = itertools.product((-1, 0, 1), repeat=3)
    steps = np.array([step for step in cube if np.count_nonzero(step) <= axes_crossed])
    reached = np.arange(side)[:, None, None] + steps
    z, y, x = np.moveaxis((reached >= 0) & (reached < side), -1, 0)
    inside = (z[:, None, None] & y[:, None] & x).reshape(side**3, len(steps))

    # From here a row is (point, unknown), and an entry is (step, unknown).
    present = inside.repeat(unknowns, axis=0).repeat(unknowns, axis=1)
    starts = (unknowns * np.arange(side**3, dtype=np.int32)).repeat(unknowns)
    distances = unknowns * (steps @ (side**2, side, 1))[:, None] + np.arange(unknowns)
    columns = (starts[:, None] + distances.ravel().astype(np.int32))[present]
    return Sparsity(_offsets(present.sum(axis=1)), columns)


def _near(random: Generator, rows: NDArray[Any], deviation: int, size: int) -> NDArray[Any]:
    """Columns normal about the diagonal, wrapping at the edges."""
    distances = np.rint(deviation * random.standard_normal(len(rows), np.float32))
    return np.asarray((rows + distances.astype(np.int32)) % size)


def _from_mask(mask: NDArray[np.bool_]) -> Sparsity:
    return Sparsity(_offsets(mask.sum(axis=1)), np.nonzero(mask)[1].astype(np.int32))


def _from_entries(rows: NDArray[Any], columns: NDArray[Any], size: int) -> Sparsity:
    """Drops repeats. Having no values to carry along, it sorts far faster than `Csr` can."""
    keys = rows.astype(np.int64) << 32
    keys |= columns
    keys.sort()
    keys = keys[np.append(True, keys[1:] != keys[:-1])]
    return Sparsity(_offsets(np.bincount(keys >> 32, minlength=size)), keys.astype(np.int32))


def _offsets(lengths: NDArray[Any]) -> NDArray[Any]:
    return np.append(0, np.cumsum(lengths)).astype(np.int32)
