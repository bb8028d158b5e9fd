"""Lowers `amdgpu.dpp`, and its stand-in on the toolchain that lacks it."""

from functools import partial

from sparsewave.bundle.chips import Target
from sparsewave.compiler.backends.amdgpu.lanes import CONTROLS, dpp, is_rdna, quad_permutation
from sparsewave.compiler.backends.llvm.builder import enumerator, map_words
from sparsewave.compiler.dialect.dpp import AmdgpuDpp
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder.values import Value
from sparsewave.compiler.ir.diagnostics import CompileError
from sparsewave.compiler.ir.operations import before, find, replace


def lower_dpp(module: ir.Operation, target: Target) -> None:
    for op in find(module, "amdgpu.dpp", AmdgpuDpp.name):
        attributes = op.attributes
        kind = _kind(attributes["kind"])
        if is_rdna(target) and kind.startswith(("wave_", "row_bcast")):
            raise CompileError(f"'amdgpu.dpp' op {target.chip.name} has no {kind}", op.location)
        control = CONTROLS[kind]
        if kind == "quad_perm":
            control += quad_permutation([source.value for source in attributes["permArgument"]])
        elif kind in ("row_shl", "row_shr", "row_ror"):
            control += attributes["permArgument"].value
        masks = (attributes[name].value for name in ("row_mask", "bank_mask", "bound_ctrl"))
        with before(op):
            moved = map_words(partial(_move, control, *masks), *map(Value, op.operands))
        replace(op, [moved.handle])


def _kind(attribute: ir.Attribute) -> str:
    if isinstance(attribute, ir.StringAttr):
        return str(attribute.value)
    return enumerator(attribute, "#amdgpu<dpp_perm {}>", *CONTROLS)


def _move(control: int, rows: int, banks: int, zero_fill: bool, old: Value, word: Value) -> Value:
    return dpp(word, control, old, rows, banks, zero_fill)
