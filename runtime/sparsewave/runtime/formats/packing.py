"""What the packers of the formats share."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from sparsewave.runtime.execution.plan import PADDING, Integers
from sparsewave.runtime.matrices.structure import expand_offsets

Job = TypeVar("Job")
Result = TypeVar("Result")

CHUNK_SLOTS = 1 << 18
"""Slots are packed this many at a time, which keeps the temporaries in the cache."""


@dataclass(frozen=True)
class RowParts:
    """The parts of the rows that are longer than one unit of work, by part."""

    row: Integers
    begin: Integers
    end: Integers
    table: Integers
    """The formats' `split_rows` array."""

    @staticmethod
    def cut(offsets: Integers, capacity: int) -> "RowParts":
        rows = np.flatnonzero(np.diff(offsets) > capacity)
        counts = -((offsets[rows] - offsets[rows + 1]) // capacity)
        firsts = starts_of(counts)
        owner = expand_offsets(firsts)
        row = rows[owner]
        begin = offsets[row] + (np.arange(len(owner)) - firsts[owner]) * capacity
        table = np.column_stack([firsts[owner], counts[owner]]).astype(offsets.dtype)
        return RowParts(row, begin, np.minimum(begin + capacity, offsets[row + 1]), table.ravel())

    def __len__(self) -> int:
        return len(self.row)


def starts_of(lengths: Integers) -> Integers:
    """Returns where each length starts when they are laid end to end, and then their total."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def gathered_columns(columns: Integers, order: Integers) -> Integers:
    """Returns the column behind each slot of a value order, and `PADDING` for an empty slot."""
    if not len(columns):
        return order.copy()
    return np.where(order == PADDING, order, columns.take(order))


def rebase(numbers: Integers) -> tuple[Integers, Integers]:
    """Subtracts each row's least from it, in place. Returns those, and what is then the greatest.

    `PADDING` takes no part, and stays.
    """
    unsigned = numbers.view(f"u{numbers.itemsize}")  # Makes PADDING the greatest.
    least = np.maximum(unsigned.min(axis=1).view(numbers.dtype), 0)
    np.subtract(numbers, least[:, None], out=numbers, where=numbers != PADDING)
    return least, numbers.max(axis=1)


def in_parallel(work: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
    """NumPy lets go of the interpreter's lock, so threads do share out array work."""
    if len(jobs) < 2:
        return [work(job) for job in jobs]
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        return list(pool.map(work, jobs))
