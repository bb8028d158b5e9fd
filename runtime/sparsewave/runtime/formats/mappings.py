"""Plans for the classic mappings, which read CSR as it is and are chosen by name."""

import numbers

from sparsewave.bundle.chips import MAX_BLOCK_SIZE, Target
from sparsewave.bundle.errors import InputError
from sparsewave.bundle.formats import csr
from sparsewave.bundle.request import Request, Setting
from sparsewave.runtime.execution.plan import Plan, Step
from sparsewave.runtime.formats.structure import Outline
from sparsewave.runtime.formats.workload import Workload

DEFAULT_BLOCK_SIZE = 256

FOR_VECTORS = (
    "thread-per-row",
    "wave-per-row",
    "block-per-row",
    "thread-per-position",
    "wave-per-position",
)
FOR_MATRICES = ("thread-per-output", "wave-per-row-tile", "thread-per-position")

TRAVERSALS: dict[str, tuple[str, dict[str, Setting]]] = {
    **{name: (name, {}) for name in FOR_VECTORS},
    "thread-per-output": ("thread-per-row", {}),
    "wave-per-row-tile": ("wave-per-row", {"tile_size": 4}),
}
"""Each mapping's traversal, with its settings."""


def checked_block_size(block_size: object, target: Target, mapping: str) -> int:
    """Returns the block size that the caller asked for, if `mapping` can use it."""
    if block_size is None:
        return DEFAULT_BLOCK_SIZE
    if isinstance(block_size, bool) or not isinstance(block_size, numbers.Integral):
        raise InputError(f"the block size must be an integer, not {block_size!r}")
    block_size = int(block_size)
    if not 1 <= block_size <= MAX_BLOCK_SIZE:
        raise InputError(f"the block size must be from 1 to {MAX_BLOCK_SIZE}, not {block_size}")
    if not mapping.startswith("thread-") and block_size % target.wave_size:
        raise InputError(
            f"the mapping {mapping} uses whole waves, so on {target.chip.name} the block size "
            f"must be a multiple of {target.wave_size}, not {block_size}"
        )
    return block_size


def fitted(workload: Workload, mapping: str) -> Workload:
    """A mapping that adds atomically never sees a whole total, so its epilogue comes afterwards."""
    return workload.unfused if mapping.endswith("-position") else workload


def plan(workload: Workload, outline: Outline, mapping: str, threads: int) -> Plan:
    """Returns the plan for the first pass of a workload that is `fitted` to the mapping."""
    reason = f"it was asked for by name; blocks have {threads} threads"
    return Plan(mapping, (reason,), (Step(request(workload, outline.target, mapping, threads)),))


def request(
    workload: Workload, target: Target, mapping: str, threads: int = DEFAULT_BLOCK_SIZE
) -> Request:
    (traversal, settings), computation = TRAVERSALS[mapping], workload.computation
    storage, config = csr.operands(computation, workload.types), {"block_size": threads, **settings}
    return Request.to_compute(computation, traversal, config, storage, target)
