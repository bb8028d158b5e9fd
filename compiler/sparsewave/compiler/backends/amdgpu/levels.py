"""Raises a `gpu.module` from level 0 to level 1 where LLVM cannot leave it unoptimised."""

from sparsewave.compiler.ir.bindings import TOOLCHAIN, ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.operations import find


def optimise_if_needed(module: ir.Operation) -> None:
    """Takes a module of the LLVM dialect whose targets have level 0."""
    if _has_matrix_products(module) or (TOOLCHAIN.crashes_on_half_vectors and _splits_f16(module)):
        targets = str(module.attributes["targets"])  # Python has no class for these attributes.
        module.attributes["targets"] = ir.Attribute.parse(targets.replace("<O = 0", "<O = 1"))


def _has_matrix_products(module: ir.Operation) -> bool:
    """Unoptimised, such kernels can outgrow the 128 KiB that a branch reaches."""
    names = (op.attributes["intrin"].value for op in find(module, "llvm.call_intrinsic"))
    return any(name.startswith(("llvm.amdgcn.mfma.", "llvm.amdgcn.wmma.")) for name in names)


def _splits_f16(module: ir.Operation) -> bool:
    """Returns whether the module takes an element from a vector of f16.

    To widen element 1 inside a multiply-add, LLVM 24 at level 0 hands `v_fma_mix` the whole vector
    as one register, and then fails an assertion.
    """
    return any(op.result.type == types.named("f16") for op in find(module, "llvm.extractelement"))
