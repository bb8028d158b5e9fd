"""What planning knows of a sparsity pattern."""

import weakref
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any, TypeVar, cast

from sparsewave.bundle.chips import Target
from sparsewave.bundle.elements import element_of
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.execution.indices import Survey
from sparsewave.runtime.execution.plan import Packing
from sparsewave.runtime.execution.setup import Setup

Analysis = TypeVar("Analysis")


class Outline:
    """A pattern's sizes, which are all that is known of one that has no plan."""

    def __init__(self, shape: tuple[int, int], nnz: int, longest_row: int, target: Target) -> None:
        self.shape, self.nnz, self.longest_row, self.target = shape, nnz, longest_row, target


class Structure(Outline):
    """A pattern in CSR on a device, from which kernels can pack any format."""

    def __init__(
        self,
        setup: Setup,
        offsets: DeviceArray,
        columns: DeviceArray,
        shape: tuple[int, int],
        survey: Survey,
        entries: DeviceArray | None = None,
    ) -> None:
        """`entries` has the number of the entry at each position, unless that is the position."""
        super().__init__(shape, columns.shape[0], survey.longest_row, setup.device.target)
        self.setup, self.offsets, self.columns, self.entries = setup, offsets, columns, entries
        self.survey, self.index = survey, element_of(columns.dtype)
        self._packings = weakref.WeakValueDictionary[Hashable, Packing]()
        self._analyses: dict[Hashable, Any] = {}

    def analysis(self, key: Hashable, make: Callable[[], Analysis]) -> Analysis:
        """Returns `make()`, a measurement of the pattern, cached until a format is built."""
        return cast(Analysis, self._analyses.get(key) or self._analyses.setdefault(key, make()))

    def packed(self, key: Hashable, pack: Callable[[], Packing]) -> Packing:
        """Returns the packing that `key` names. Plans share one for as long as any has it."""
        if (packing := self._packings.get(key)) is None:
            packing = pack()
            if self.entries:  # A graph has no values to put in order.
                packing = replace(packing, value_order=None)
            self.setup.wait()
        self._analyses.clear()
        return self._packings.setdefault(key, packing)

    def widened(self) -> "Structure":
        """Returns the same pattern with 64-bit indices."""
        setup = self.setup
        offsets, columns = (setup.converted(array, "i64") for array in (self.offsets, self.columns))
        return Structure(setup, offsets, columns, self.shape, self.survey)
