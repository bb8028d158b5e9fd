"""The order in which a caller gave a matrix's entries, and so gives its values."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsewave.bundle.elements import element_of
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.execution import dense
from sparsewave.runtime.execution.indices import Survey
from sparsewave.runtime.execution.routines import Routine
from sparsewave.runtime.execution.setup import Setup
from sparsewave.runtime.matrices.structure import expand_offsets
from sparsewave.runtime.matrices.values import VALUE_TYPES, gathered, rounded, stored

_SUM_RUNS = Routine(
    "sum_runs",
    given="U[:]",
    order="I[:]",
    runs="I[:]",
    entry_runs="I[:]",
    values="V[:]",
    losses="i32[:]",
)

Given = NDArray[Any] | DeviceArray


class GivenOrder(NamedTuple):
    """Each stored entry is the sum of a run of the given entries. None stands for the identity."""

    given: int
    """How many entries were given."""
    stored: int
    order: DeviceArray | None = None
    """For each place in the sorted entries, the place at which that entry was given."""
    runs: DeviceArray | None = None
    """If there are duplicates, the place at which each run of them starts."""
    entry_runs: DeviceArray | None = None
    """If there are duplicates, the run of each stored entry."""

    def moved(self, setup: Setup, moves: DeviceArray) -> "GivenOrder":
        """Returns the order of the pattern whose entries were at the positions `moves`."""
        last = self.entry_runs if self.runs else self.order
        moved = setup.gather(last, moves) if last else moves
        return self._replace(entry_runs=moved) if self.runs else self._replace(order=moved)

    def is_csr_order(self, setup: Setup) -> bool:
        if self.runs or self.order is None:
            return not self.runs
        # A permutation is the identity if it rises, as the columns of one sorted row do.
        row = setup.upload(np.array([0, self.given], self.order.dtype))
        return not Survey.of(setup, row, self.order).descents

    def arranged(self, setup: Setup, given: DeviceArray) -> DeviceArray:
        """Enqueues a copy of the values in CSR's order. Contiguous ones take one kernel."""
        if self.order is None or not given.is_contiguous:
            source, given = given, setup.empty(self.given, element_of(given.dtype))
            dense.copy(setup.kernels, source, given, setup.stream)
        if self.runs:
            return self._summed(setup, given, given.dtype, setup.empty(0, "i32"))
        return setup.gather(given, self.order) if self.order else given

    def rounded(self, setup: Setup, given: Given, dtype: np.dtype[Any]) -> DeviceArray:
        """Returns the values in CSR's order and in `dtype`. A number that it loses is reported."""
        if not self.runs and not isinstance(given, DeviceArray):
            values = setup.upload(given if given.dtype == dtype else stored(given, dtype))
            return setup.gather(values, self.order) if self.order else values
        if isinstance(given, DeviceArray):
            terms = given
        else:
            terms = setup.upload(given if given.dtype == dtype else _in_float64(given))
        if not self.runs and terms.dtype == dtype:
            return self.arranged(setup, terms)
        losses = setup.zeros(1, "i32")
        values = self._summed(setup, terms, dtype, losses)
        if setup.read(losses) != [0]:  # That is rare, so the host may work out what to say.
            host = given.to_numpy() if isinstance(given, DeviceArray) else given
            gathered(host, self._runs_of_given(), self.stored, dtype)
        return values

    def _summed(
        self, setup: Setup, given: DeviceArray, dtype: np.dtype[Any], losses: DeviceArray
    ) -> DeviceArray:
        identity = setup.empty(0, element_of(self.order.dtype) if self.order else "i32")
        maps = {name: getattr(self, name) or identity for name in ("order", "runs", "entry_runs")}
        values = setup.empty(self.stored, element_of(dtype))
        setup.run(_SUM_RUNS, given=given, **maps, values=values, losses=losses)
        return values

    def _runs_of_given(self) -> NDArray[Any]:
        runs = np.arange(self.given)
        if self.runs and self.order:
            runs[self.order.to_numpy()] = expand_offsets(self.runs.to_numpy())
        return runs


def _in_float64(values: NDArray[Any]) -> NDArray[Any]:
    return rounded("values", values, VALUE_TYPES["float64"])
