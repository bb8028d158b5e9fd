"""From tensors to memrefs: sparse products go to the dialect, and all else to host loops."""

from dataclasses import dataclass

from sparsewave.compiler.backends.stage import ModuleStage
from sparsewave.compiler.frontends.linalg.dense_operands import erase_overwritten_fills
from sparsewave.compiler.frontends.linalg.formats import is_dense
from sparsewave.compiler.frontends.linalg.passes import (
    ConvertLinalgSddmm,
    ConvertLinalgSpmm,
    ConvertLinalgSpmv,
)
from sparsewave.compiler.ir.bindings import TOOLCHAIN, ir
from sparsewave.compiler.ir.operations import walk
from sparsewave.compiler.ir.passes import Pass, Step
from sparsewave.compiler.pipelines import manager
from sparsewave.compiler.transforms import host_registration


@dataclass(frozen=True, kw_only=True)
class LowerTensors(Pass):
    """Lowers a module's tensors to memrefs, and leaves a module without any as it is."""

    def run(self, module: ir.Operation) -> None:
        if not any(map(_handles_tensors, walk(module))):
            return
        host_registration.mark_existing_buffers(module)
        manager.run([ConvertLinalgSpmv(), ConvertLinalgSpmm(), ConvertLinalgSddmm()], module)
        manager.run(["convert-elementwise-to-linalg"], module)
        if _sparse_operations(module):
            manager.run(["linalg-generalize-named-ops"], module)  # All that the sparsifier takes.
        manager.run(_bufferization(), module, subjects=_sparse_operations(module))


def _sparse_operations(module: ir.Operation) -> list[ir.Operation]:
    return list(filter(_is_sparse, walk(module, lambda name: name.startswith("linalg."))))


def _bufferization() -> list[Step]:
    everywhere = "{modify-public-functions}" if TOOLCHAIN.has_public_function_options else ""
    return [
        "sparsification-and-bufferization",
        ModuleStage(rewrite=erase_overwritten_fills),
        f"drop-equivalent-buffer-results{everywhere}",
        "sparse-storage-specifier-to-llvm, expand-realloc, canonicalize, cse, canonicalize",
        ModuleStage(rewrite=host_registration.register_new_buffers),
    ]


def _handles_tensors(op: ir.Operation) -> bool:
    types = [value.type for value in (*op.operands, *op.results)]
    if op.name == "func.func":
        signature = op.attributes["function_type"].value
        types += [*signature.inputs, *signature.results]
    return any(isinstance(type, ir.RankedTensorType | ir.UnrankedTensorType) for type in types)


def _is_sparse(op: ir.Operation) -> bool:
    tensors = (value for value in op.operands if isinstance(value.type, ir.RankedTensorType))
    return not all(map(is_dense, tensors))
