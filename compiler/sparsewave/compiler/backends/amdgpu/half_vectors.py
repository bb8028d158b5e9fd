"""Keeps vectors of f16 from LLVM 24's unoptimised instruction selection, which crashes on them."""

from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.operations import find


def optimise_half_vectors(module: ir.Operation) -> None:
    """Raises a `gpu.module` from level 0 to level 1, if it takes an element from a vector of f16.

    To widen element 1 inside a multiply-add, LLVM hands `v_fma_mix` the whole vector as one
    register. From level 1 on, it has first cut the vector into pairs.
    """
    if any(op.result.type == types.named("f16") for op in find(module, "llvm.extractelement")):
        targets = str(module.attributes["targets"])  # Python has no class for these attributes.
        module.attributes["targets"] = ir.Attribute.parse(targets.replace("<O = 0", "<O = 1"))
