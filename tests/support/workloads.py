"""The built-in operations' workloads and plans, for tests that look beneath a call."""

from sparsewave.bundle.elements import element_of
from sparsewave.bundle.formats.csr import MatrixTypes
from sparsewave.runtime.formats import planner
from sparsewave.runtime.formats.structure import Structure
from sparsewave.runtime.operations import builtin
from sparsewave.runtime.operations.operation import ArrayType


def trace_of(name, csr, width=1, depth=None, heads=1):
    """`depth`, the length of a dot product, defaults to `width`. Attention has a heads axis."""
    operation, sizes = getattr(builtin, name), (*csr.shape, csr.nnz)
    extents = dict(zip(("rows", "columns"), csr.shape, strict=True))
    extents |= {"width": width, "depth": width if depth is None else depth, "heads?": heads}
    operands = [
        ArrayType(tuple(map(extents.get, axes)), csr.values.dtype) if axes else 1.0
        for _, axes, _ in operation.parameters
    ]
    types = MatrixTypes(element_of(csr.values.dtype), element_of(csr.columns.dtype))
    return operation.trace(types, sizes, operands)


def workload_of(name, csr, *extents, aligned=True, **named_extents):
    return trace_of(name, csr, *extents, **named_extents).workloads[aligned]


def plan_of(name, csr, target, *extents, mapping="auto", block_size=None, **options):
    workload = workload_of(name, csr, *extents, **options)
    return planner.plan(workload, Structure(csr, target), mapping, block_size)


def requests_of(plan):
    return [step.request for step in plan.steps]


def packing_of(plan):
    """Returns the packing that the plan's first step reads."""
    return plan.steps[0].packing
