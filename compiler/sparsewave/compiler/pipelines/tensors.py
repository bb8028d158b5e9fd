"""From tensors to memrefs: sparse linalg goes to the dialect, and all else to host loops."""

from dataclasses import dataclass
from typing import ClassVar

from sparsewave.compiler.backends.stage import ModuleStage
from sparsewave.compiler.frontends.linalg.casts import expand_sparse_casts
from sparsewave.compiler.frontends.linalg.dense_operands import erase_claims
from sparsewave.compiler.frontends.linalg.loops import copy_into_loop_buffers
from sparsewave.compiler.frontends.linalg.passes import (
    ConvertLinalg,
    HostFallback,
    sparse_operations,
)
from sparsewave.compiler.ir.bindings import TOOLCHAIN, ir
from sparsewave.compiler.ir.operations import walk
from sparsewave.compiler.ir.passes import Pass, Step
from sparsewave.compiler.pipelines import manager
from sparsewave.compiler.pipelines.sparsifier import sparsify
from sparsewave.compiler.transforms import host_registration


@dataclass(frozen=True, kw_only=True)
class LowerTensors(Pass):
    """Takes linalg on sparse tensors to computes on memrefs, and other tensors to host loops."""

    name: ClassVar[str] = "lower-sparsewave-tensors"

    host_fallback: HostFallback = ConvertLinalg.host_fallback

    def run(self, module: ir.Operation) -> None:
        if not any(map(_handles_tensors, walk(module))):
            return
        host_registration.mark_existing_buffers(module)
        conversion = ConvertLinalg(host_fallback=self.host_fallback)
        manager.run([*to_linalg(), conversion, ModuleStage(copy_into_loop_buffers)], module)
        sparsify(module, sparse_operations(module))
        manager.run(_clean_up(), module)


def to_linalg() -> list[Step]:
    """Returns the steps that turn arithmetic on whole tensors into linalg."""
    return [ModuleStage(expand_sparse_casts), "convert-elementwise-to-linalg"]


def _clean_up() -> list[Step]:
    everywhere = "{modify-public-functions}" if TOOLCHAIN.has_public_function_options else ""
    return [
        ModuleStage(rewrite=erase_claims),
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
