"""Cuts the rows that are longer than one unit of work into parts."""

from typing import NamedTuple

from sparsewave.bundle.formats.split_rows import PART_FIELDS
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.execution.routines import Routine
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
        starts = setup.counts(structure.shape[0])
        setup.run(_COUNT_PARTS, offsets=structure.offsets, capacity=capacity, counts=starts)
        count = setup.total(starts)
        parts = RowParts(setup.empty(count, index), setup.empty(count * PART_FIELDS, index))
        setup.run(_LIST_PARTS, starts=starts, **parts._asdict())
        return parts

    @property
    def total(self) -> int:
        return self.part_rows.shape[0]
