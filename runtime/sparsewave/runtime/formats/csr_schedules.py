"""Plans that read CSR as it is and build nothing. They are chosen from a few sizes alone."""

import functools
from collections.abc import Iterator
from dataclasses import replace

from sparsewave.bundle.chips import Target
from sparsewave.bundle.computation import Kind
from sparsewave.bundle.elements import dtype_of
from sparsewave.bundle.formats import csr, split_rows
from sparsewave.bundle.formats.tiling import Tiling
from sparsewave.bundle.request import Operand, Request, scalar
from sparsewave.runtime.execution.plan import Plan, Scratch, Step
from sparsewave.runtime.formats import mappings
from sparsewave.runtime.formats.structure import Outline
from sparsewave.runtime.formats.workload import Workload

_LONGEST_STRETCHES = {1: 16, 2: 16, 4: 32, 8: 64, 16: 64, 32: 128}
_LANES = 1, 2, 8, 32
"""The lanes of a group that takes one head. Other counts would gain little, and enlarge packs."""
_BLOCK_SIZE, _CHUNK = 256, 4
_ROWWISE_CHUNK = 2
"""More would take registers, and so leave fewer rows in flight."""
_BUSY_THREADS = 100_000
"""Tiles grow only once there are about enough threads for a large GPU."""
HEADROOM = 2 * _BLOCK_SIZE * max(_LONGEST_STRETCHES.values())
"""How far past the rows and entries together a kernel may count, in the indices' type."""

_RESIDENT_THREADS = 2**18
MOST_THREADS = 2**31
"""Well within the 32 bits in which AMD's hardware counts a grid's."""
_BRIEF_WALK = 32
"""Entries that a group adds up in about the time of the merge path's searches."""
_EVEN_ROWS = 6
"""The longest row over the mean, up to which waiting for it costs less than sharing it out."""
_LEAST_FILLING = 4
"""Rows that keep less than this part of the chip busy are better shared out."""
_COALESCING_LANES, _ENTRIES_A_LANE = 8, 4
"""A row has that many lanes if it is long enough, so that they read whole sectors of it."""

_NO_PLAN = ("no plan: kernels read the CSR arrays where they are",)


class CsrKernels:
    """The traversals of plain CSR, for one workload under one tiling."""

    def __init__(self, workload: Workload, tiling: Tiling, target: Target) -> None:
        self._workload, self._tiling, self._target = workload, tiling, target
        self._lanes, self._groups = tiling.lanes, tiling.groups_per_block
        self._lanes_of_row = tiling.lanes * workload.repeats(tiling)
        self._words = 2 * workload.computation.words(tiling.features)
        word = dtype_of(workload.computation.word).itemsize
        # The merge path keeps two partial results of each lane in workgroup memory.
        self._can_merge = tiling.block_size * self._words * word < target.chip.lds_bytes
        self._whole = self._for_any_structure()

    def plan(self, outline: Outline) -> Plan:
        if self._whole:
            return self._whole
        rows, entries, longest = outline.shape[0] or 1, outline.nnz, outline.longest_row
        mean, to_fill = entries // rows, _RESIDENT_THREADS // (self._lanes_of_row * rows or 1)
        to_coalesce = min(mean // _ENTRIES_A_LANE, _COALESCING_LANES) // self._lanes
        log_span = max(min(to_fill, longest >> 1, self._groups), to_coalesce, 1).bit_length() - 1
        is_even = longest <= _EVEN_ROWS * mean and to_fill >> log_span < _LEAST_FILLING
        fits = self._lanes_of_row * rows << log_span <= MOST_THREADS
        if fits and (is_even or longest >> log_span <= _BRIEF_WALK or not self._can_merge):
            return self.rowwise(rows, log_span)
        return self.merge_path(rows + entries)

    def rowwise(self, rows: int, log_span: int) -> Plan:
        """Returns the plan in which 2 ** `log_span` lane groups share each row."""
        scalars = {"log_span": log_span, "row_blocks": -((-rows << log_span) // self._groups)}
        return Plan("rowwise", _NO_PLAN, (Step(self._rowwise, None, scalars),))

    def merge_path(self, steps: int) -> Plan:
        """Returns the plan that cuts a merge path of so many rows and entries into tiles.

        Long tiles spread the cost of finding where they start. But each group reads its own cache
        lines, and short stretches keep the groups of a block close.
        """
        chunks = steps * self._lanes_of_row // (_BUSY_THREADS * _CHUNK) + 1
        tile_steps = self._groups * min(chunks * _CHUNK, _LONGEST_STRETCHES[self._lanes])
        # Powers of two let matrices of about one size share their views of the workspace.
        counters = 1 << ((steps // tile_steps + 1) * self._lanes_of_row).bit_length()
        workspace = {
            "counters": Scratch("i32", (counters,)),
            "partials": Scratch(self._workload.computation.word, (counters * self._words,)),
        }
        step = Step(self._merge_path, None, {"tile_steps": tile_steps})
        return Plan("merge-path", _NO_PLAN, (step,), workspace)

    def requests(self) -> list[Request]:
        return [self._whole.steps[0].request] if self._whole else [self._rowwise, self._merge_path]

    def _for_any_structure(self) -> Plan | None:
        """Returns the plan of a map or of a lone epilogue, in which no row's length matters."""
        if self._workload.computation.kind is Kind.MAP:
            return Plan("chunks", _NO_PLAN, (Step(self._request("chunks", self._tiling)),))
        if not self._workload.computation.terms:
            request = mappings.request(self._workload, self._target, "thread-per-row")
            return Plan("elementwise", _NO_PLAN, (Step(request),))
        return None

    @functools.cached_property
    def _rowwise(self) -> Request:
        scalars = (scalar(name, "index") for name in ("log_span", "row_blocks"))
        return self._request("rowwise", replace(self._tiling, chunk=_ROWWISE_CHUNK), *scalars)

    @functools.cached_property
    def _merge_path(self) -> Request:
        workspace = split_rows.workspace(self._workload.computation)
        return self._request(
            "merge-path",
            replace(self._tiling, chunk=_CHUNK),
            scalar("tile_steps", "index"),
            *workspace,
        )

    def _request(self, traversal: str, tiling: Tiling, *own: Operand) -> Request:
        computation = self._workload.computation
        storage = *csr.operands(computation, self._workload.types), *own
        return Request.to_compute(
            computation, traversal, tiling.attributes(), storage, self._target
        )


def plan(workload: Workload, outline: Outline) -> Plan:
    return kernels_for(workload, outline.target).plan(outline)


@functools.lru_cache(1024)
def kernels_for(workload: Workload, target: Target) -> CsrKernels:
    width, tilings = max(workload.width, workload.depth), _tilings(workload, workload.vector)
    tiling = next((each for each in tilings if each.panel >= width), tilings[-1])
    vectors_of_head = -(-width // tiling.vector)
    snug = replace(tiling, lanes=min(1 << (vectors_of_head - 1).bit_length(), tiling.lanes))
    return CsrKernels(workload, workload.with_heads_side_by_side(snug) or tiling, target)


def catalog(workload: Workload, target: Target) -> Iterator[Request]:
    """Yields every request that `plan` can make, at any dense widths."""
    for vector in (1, workload.full_vector if workload.wide_arrays else 1):
        for tiling in _tilings(workload, vector):
            yield from CsrKernels(workload, tiling, target).requests()


def _tilings(workload: Workload, vector: int) -> list[Tiling]:
    """Returns them from narrow to wide. The last serves any width."""
    lanes = _LANES[:1] if workload.is_scalar else _LANES
    tilings = [Tiling(count, vector, 1, _CHUNK, _BLOCK_SIZE) for count in lanes]
    return [*tilings[:-1], replace(tilings[-1], deep=workload.computation.uses("contract"))]
