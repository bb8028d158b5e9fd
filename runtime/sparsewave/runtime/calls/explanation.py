"""Tells a person what a matrix has computed, and how."""

from collections.abc import Iterator

from sparsewave.runtime.calls.call import DEFAULT, load
from sparsewave.runtime.operations import builtin
from sparsewave.runtime.operations.operation import ArrayType
from sparsewave.runtime.patterns.matrix import Matrix


def explanation(matrix: Matrix) -> Iterator[str]:
    """Yields lines for each plan in use, or else for the default SpMV's."""
    if not matrix.history.plans:
        x = ArrayType(matrix.shape[1:], matrix.dtype)
        trace = builtin.spmv.trace(matrix.types, matrix.sizes, [x])
        load(matrix, builtin.spmv, trace, trace.workloads[True], {}, DEFAULT)
    for key, loaded in list(matrix.history.plans.items()):
        yield from matrix.history.descriptions[key]
        yield f"schedule {loaded.plan.schedule}, {loaded.nbytes:,} device bytes"
        yield from (f"  {reason}" for reason in loaded.plan.reasons)
        for name, used in loaded.resources(matrix.device):
            yield f"  kernel {name}: {used.registers} registers, {used.lds_bytes} bytes of LDS"
