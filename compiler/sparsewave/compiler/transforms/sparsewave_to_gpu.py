"""Lowers the whole dialect to `gpu.launch` and other upstream operations."""

from dataclasses import dataclass
from functools import partial

from sparsewave.bundle.elements import FLOATS
from sparsewave.compiler import codegen
from sparsewave.compiler.codegen.lowering import has_lowering, lower
from sparsewave.compiler.codegen.options import LoweringOptions
from sparsewave.compiler.dialect.checks import outputs_apart
from sparsewave.compiler.dialect.operation import Operation, declarations, view
from sparsewave.compiler.dialect.positions import PositionParallel
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.discovery import import_all
from sparsewave.compiler.ir.operations import find
from sparsewave.compiler.ir.passes import Pass
from sparsewave.compiler.transforms.generalize import NAMED_OPERATIONS, generalize_all
from sparsewave.compiler.transforms.lower_position_space import LowerPositionSpace
from sparsewave.compiler.transforms.rewriting import ancestors, rewrite


@dataclass(frozen=True, kw_only=True)
class ConvertSparseWaveToGpu(LoweringOptions, Pass):
    """Lowers SparseWave operations to one-dimensional gpu.launch."""

    name = "convert-sparsewave-to-gpu"
    nests = True

    def run(self, module: ir.Operation) -> None:
        import_all(codegen.__name__)
        kinds = {name: kind for name, kind in declarations().items() if has_lowering(kind)}
        launching = {*kinds, *(kind.name for kind in NAMED_OPERATIONS)}
        for op in find(module, *launching):
            _check_lowerable(view(op), device_scopes={"gpu.launch", "gpu.func", *launching})
        generalize_all(module, self)
        rewrite(module, kinds.values(), partial(lower, options=self))
        # Sums by key have left these behind.
        rewrite(module, [PositionParallel], partial(lower, options=self))
        LowerPositionSpace().run(module)


def _check_lowerable(op: Operation, device_scopes: set[str]) -> None:
    outputs_apart(op)
    for outer in ancestors(op.handle):
        if outer.name in device_scopes:
            raise op.error(f"launches a kernel, so it cannot be inside '{outer.name}'")
    for operand in op.handle.operands:
        element = getattr(operand.type, "element_type", operand.type)
        if types.is_float(element) and str(element) not in FLOATS:
            raise op.error(f"has {element} elements, but kernels take {', '.join(FLOATS)}")
