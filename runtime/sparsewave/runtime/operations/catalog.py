"""The kernels that the built-in operations can need, for packs."""

from collections.abc import Callable, Iterator

from sparsewave.bundle.chips import Target
from sparsewave.bundle.elements import accumulator_of, dtype_of
from sparsewave.bundle.formats.csr import MatrixTypes
from sparsewave.bundle.operand import COLUMN_MAJOR
from sparsewave.bundle.request import Request
from sparsewave.runtime.execution import dense, routines, validation
from sparsewave.runtime.formats import mappings, planner
from sparsewave.runtime.formats.workload import Workload
from sparsewave.runtime.operations import arithmetic, autograd, builtin, strides
from sparsewave.runtime.operations.operation import ArrayType, SparseOperation
from sparsewave.runtime.tracing import Trace

PACKED_VALUES = ("f32", "f64")
TUNABLE = (builtin.spmv, builtin.spmm, builtin.sddmm, builtin.attention)

_EXTENT = 8
"""Any would do, since a catalog covers all widths."""


def workloads(operation: SparseOperation, value: str, index: str) -> Iterator[Workload]:
    """Yields the operation's workload for floats of type `value`, with and without its heads."""
    types = MatrixTypes(value, index, is_renumbered=operation in autograd.OPERATIONS)
    elements = {"argmax": "i32", **dict.fromkeys(autograd.STATISTICS, accumulator_of(value))}
    optional = sum(axis.endswith("?") for p in operation.parameters[:1] for axis in p.axes or ())
    for absent in range(optional + 1):
        operands = [
            ArrayType((_EXTENT,) * (len(axes) - absent), dtype_of(elements.get(name, value)))
            if axes
            else 1.0
            for name, axes, *_ in operation.parameters
        ]
        trace = operation.trace(types, (_EXTENT,) * 3, operands)
        is_batch = operation.follows_strides and absent < optional
        yield of_batch(trace, is_aligned=True) if is_batch else trace.workloads[True]


def of_batch(trace: Trace, is_aligned: bool) -> Workload:
    """Returns the workload as PyTorch's operators run it on a batch, with every array strided."""
    workload = trace.workloads[is_aligned]
    ranks = workload.computation.ranks | (workload.finish.ranks if workload.finish else {})
    given = ranks.keys() & {*trace.places, *(result.name for result in trace.results)}
    return workload.with_strides({n: strides.of_batch(ranks[n]) for n in given}, is_aligned)


def column_major(value: str) -> Iterator[Workload]:
    """Yields the workloads of a pruned layer and of its gradients."""
    for operation in (autograd.weighted_sum, autograd.dot_products):
        *_, single = workloads(operation, value, "i32")
        yield single.with_strides(dict.fromkeys(single.wide_arrays, COLUMN_MAJOR), is_aligned=True)


def defaults(target: Target) -> Iterator[Request]:
    """Yields every request that a call makes, unless it tunes or names a block size."""
    yield from (*dense.catalog(target), *validation.catalog(target))
    yield from routines.catalog(target, PACKED_VALUES, ["i32"])
    for value in PACKED_VALUES:
        for operation in (*TUNABLE, builtin.softmax, *autograd.OPERATIONS, *arithmetic.OPERATIONS):
            yield from of(operation, value, "i32", target, planner.catalog)
        for workload in column_major(value):
            yield from planner.catalog(workload, target)
        for operation in (*TUNABLE, builtin.softmax):
            for index in validation.INDICES:
                yield from of(operation, value, index, target, planner.outline_catalog)
        for operation, names in (
            (builtin.spmv, mappings.FOR_VECTORS),
            (builtin.spmm, mappings.FOR_MATRICES),
        ):
            [workload] = workloads(operation, value, "i32")
            for name in names:
                yield from planner.mapping_catalog(workload, target, name)


def of(
    operation: SparseOperation,
    value: str,
    index: str,
    target: Target,
    catalog: Callable[[Workload, Target], Iterator[Request]],
) -> Iterator[Request]:
    for workload in workloads(operation, value, index):
        yield from catalog(workload, target)
