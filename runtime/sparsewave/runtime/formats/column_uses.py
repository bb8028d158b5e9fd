"""Ranks a structure's columns by how many entries use them."""

from typing import NamedTuple

from sparsewave.bundle.formats.survey import MOST_USES
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.execution.indices import inverse_of
from sparsewave.runtime.execution.routines import Routine
from sparsewave.runtime.formats.structure import Structure

_COUNT_USES = Routine("count_uses", columns="I[:]", uses="I[:]", keys="i32[:]")
_SUM_USES = Routine("sum_uses", keys="i32[:]", leading="index", totals="i64[:]")


class ColumnUses(NamedTuple):
    """The columns in `order` of falling use. A key is `MOST_USES` less the column's uses."""

    keys: DeviceArray
    order: DeviceArray

    @staticmethod
    def of(structure: Structure) -> "ColumnUses":
        def rank() -> ColumnUses:
            setup, count = structure.setup, structure.shape[1]
            uses, keys = setup.zeros(count, structure.index), setup.empty(count, "i32")
            setup.run(_COUNT_USES, columns=structure.columns, uses=uses, keys=keys)
            ranked = ColumnUses(*setup.sort(keys, MOST_USES + 1, structure.index))
            setup.wait()
            return ranked

        return structure.analysis(ColumnUses, rank)

    def totals(self, structure: Structure, leading: int) -> tuple[int, int]:
        """Returns the entries in the `leading` columns, and how many columns have any."""
        totals = structure.setup.empty(2)
        structure.setup.run(_SUM_USES, keys=self.keys, leading=leading, totals=totals)
        entries, used = structure.setup.read(totals)
        return entries, used

    def renumbered(self, structure: Structure) -> tuple[DeviceArray, DeviceArray]:
        """Returns the columns that are used, and each entry's place among them."""
        setup, (_, used) = structure.setup, self.totals(structure, 0)
        places = setup.gather(inverse_of(setup, self.order), structure.columns)
        return self.order.head(used), places
