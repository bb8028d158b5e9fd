"""Cuts the rows that are longer than one unit of work into parts."""

from typing import NamedTuple

from sparsewave.bundle.elements import element_of
from sparsewave.bundle.formats.split_rows import PART_FIELDS
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.execution.routines import Routine
from sparsewave.runtime.execution.setup import Setup
from sparsewave.runtime.formats.structure import Structure

_COUNT_PARTS = Routine("count_parts", offsets="I[:]", capacity="index", counts="i64[:]")
_LIST_PARTS = Routine("list_parts", starts="i64[:]", part_rows="I[:]", split_rows="I[:]")


class RowParts(NamedTuple):
    part_rows: DeviceArray
    """The row of each part."""
    split_rows: DeviceArray
    """As in `bundle.formats.split_rows`."""

    @staticmethod
    def cut(structure: Structure, capacity: int) -> "RowParts":
        setup, index = structure.setup, structure.index
        if structure.longest_row <= capacity:
            return RowParts(setup.empty(0, index), setup.empty(0, index))
        return RowParts.of_offsets(setup, structure.offsets, capacity)

    @staticmethod
    def of_offsets(setup: Setup, offsets: DeviceArray, capacity: int) -> "RowParts":
        starts, index = setup.counts(offsets.shape[0] - 1), element_of(offsets.dtype)
        setup.run(_COUNT_PARTS, offsets=offsets, capacity=capacity, counts=starts)
        count = setup.total(starts)
        parts = RowParts(setup.empty(count, index), setup.empty(count * PART_FIELDS, index))
        setup.run(_LIST_PARTS, starts=starts, **parts._asdict())
        return parts

    @property
    def total(self) -> int:
        return self.part_rows.shape[0]
