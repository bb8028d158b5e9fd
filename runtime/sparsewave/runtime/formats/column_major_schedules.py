"""Schedules for dense operands that are column-major, as a pruned layer's tokens x features are.

What is adjacent in memory is then not a dense row's elements, but the columns that a sparse row
names. So neighbouring lanes must take neighbouring columns. They do as they copy a tile of row
windows, and otherwise a wave shares each row of plain CSR.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from sparsewave.bundle.chips import Target
from sparsewave.bundle.computation import Kind
from sparsewave.bundle.formats.tiling import SHUFFLE_REACH, Tiling
from sparsewave.bundle.request import Request
from sparsewave.runtime.execution.plan import Plan
from sparsewave.runtime.formats import window_schedules
from sparsewave.runtime.formats.csr_schedules import MOST_THREADS, CsrKernels
from sparsewave.runtime.formats.schedule import Schedule, Settings, settings_of
from sparsewave.runtime.formats.structure import Structure
from sparsewave.runtime.formats.window_plans import WindowSchedule
from sparsewave.runtime.formats.workload import Workload

_SUMMING = Tiling(lanes=1, vector=1, vectors=8, chunk=2, block_size=512)
"""A lane reads an entry once for 8 tokens. A block's rows share what it brings into the cache."""
_CONTRACTING = Tiling(lanes=2, vector=1, vectors=4, chunk=2, block_size=512, deep=True)


@dataclass(frozen=True)
class SharedRows(Schedule):
    """Up to a wave's lane groups take a row's entries in turn."""

    tiling: Tiling

    @property
    def block_size(self) -> int:
        return self.tiling.block_size

    def settings(self) -> Settings:
        return settings_of(self.tiling)

    def registers(self, workload: Workload) -> int:
        return (self.tiling.chunk + 1) * self.tiling.features

    def plan(self, workload: Workload, structure: Structure) -> Plan:
        tiling, rows = self.tiling, structure.shape[0] or 1
        groups = min(
            SHUFFLE_REACH // tiling.lanes,
            structure.nnz // (rows * tiling.chunk),
            MOST_THREADS // (rows * tiling.lanes * workload.panels(tiling.panel)),
        )
        kernels = CsrKernels(workload, tiling, structure.target)
        return kernels.rowwise(rows, max(groups, 1).bit_length() - 1)._replace(reasons=())

    def requests(self, workload: Workload, target: Target) -> Iterator[Request]:
        yield CsrKernels(workload, self.tiling, target).rowwise(1, 0).steps[0].request


def supports(workload: Workload) -> bool:
    return workload.is_column_major


def choose(workload: Workload, structure: Structure) -> tuple[Schedule, list[str]]:
    if window_schedules.supports(workload):
        schedule, reasons = window_schedules.choose(workload, structure)
        if isinstance(schedule, WindowSchedule):
            return schedule, reasons
    return _shared_rows(workload), ["the operands are column-major, so lanes go along the rows"]


def alternatives(workload: Workload, structure: Structure) -> Iterator[Schedule]:
    yield _shared_rows(workload)


def catalog(workload: Workload, target: Target, for_tuner: bool) -> Iterator[Schedule]:
    yield _shared_rows(workload)
    if window_schedules.supports(workload):
        yield from window_schedules.windows_catalog(workload, target, for_tuner=False)


def _shared_rows(workload: Workload) -> SharedRows:
    return SharedRows(_CONTRACTING if workload.computation.kind is Kind.MAP else _SUMMING)
