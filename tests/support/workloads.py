"""The built-in operations' workloads and plans, for tests that look beneath a call."""

import functools

from sparsewave.bundle.elements import element_of
from sparsewave.bundle.formats.csr import MatrixTypes
from sparsewave.runtime.devices import open_device
from sparsewave.runtime.formats import planner
from sparsewave.runtime.operations import builtin
from sparsewave.runtime.operations.operation import ArrayType
from sparsewave.runtime.patterns.matrix import Matrix
from sparsewave.sparse.compilation import default_source

_EMULATED = {32: "gfx1101", 64: "gfx942"}


def trace_of(name, csr, width=1, depth=None, heads=1):
    """`depth`, the length of a dot product, defaults to `width`. Attention has a heads axis."""
    operation, sizes = getattr(builtin, name), (*csr.shape, csr.nnz)
    extents = dict(zip(("rows", "columns"), csr.shape, strict=True))
    extents |= {"width": width, "depth": width if depth is None else depth, "heads?": heads}
    operands = [
        ArrayType(tuple(map(extents.get, axes)), csr.values.dtype) if axes else 1.0
        for _, axes, *_ in operation.parameters
    ]
    types = MatrixTypes(element_of(csr.values.dtype), element_of(csr.columns.dtype))
    return operation.trace(types, sizes, operands)


def workload_of(name, csr, *extents, aligned=True, **named_extents):
    return trace_of(name, csr, *extents, **named_extents).workloads[aligned]


def structure_on(device, csr):
    return Matrix.upload(csr, device, default_source).pattern.outline


@functools.lru_cache(8)
def structure_of(csr, target, is_renumbered=False):
    """Returns the pattern as any chip of the target's wave size would have it, on the emulator."""
    structure = structure_on(open_device(f"emulator:{_EMULATED[target.wave_size]}"), csr)
    structure.target = target
    if is_renumbered:
        structure.entries = structure.setup.iota(csr.nnz, structure.index)
    return structure


def plan_of(name, csr, target, *extents, mapping="auto", block_size=None, **options):
    workload = workload_of(name, csr, *extents, **options)
    return planner.plan(workload, structure_of(csr, target), mapping, block_size)


def requests_of(plan):
    return [step.request for step in plan.steps]


def packing_of(plan):
    """Returns the packing that the plan's first step reads."""
    return plan.steps[0].packing
