"""Lowers `sparsewave.matrix_multiply` to MFMA on CDNA and to WMMA on RDNA.

These instructions compute A B, and give a lane one column of B and of the result. So `right` is
their A and `left` is their B, and their result is the transpose of ours.
"""

from sparsewave.bundle.chips import Target
from sparsewave.bundle.matrix_units import MFMA
from sparsewave.compiler.backends.llvm import builder as llvm
from sparsewave.compiler.dialect.matrices import MatrixMultiply
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.values import Value
from sparsewave.compiler.ir.operations import before, replace

_MFMA_SHAPES = {"f16": "16x16x16f16", "bf16": "16x16x16bf16.1k", "f32": "16x16x4f32"}


def lower_matrix_products(module: ir.Operation, target: Target) -> None:
    for op in MatrixMultiply.find_in(module):
        op.require_unit_of(target)
        with before(op.handle):
            result = _product(op, target)
        replace(op.handle, [result.handle])


def _product(op: MatrixMultiply, target: Target) -> Value:
    a, b, totals = op.right, op.left, op.totals
    if op.element == "bf16":  # The intrinsics take it as integers.
        a, b = (each.bitcast(types.shaped_like(each.type, types.integer(16))) for each in (a, b))
    if target.matrix_unit != MFMA:
        name = f"llvm.amdgcn.wmma.f32.16x16x16.{op.element}"
        return llvm.intrinsic(name, [a, b, totals], totals.type)
    if op.element == "f16" and target.chip.flushes_matrix_operands:
        # The f32 instruction takes one k from each lane, so four of them take the lanes' runs.
        runs = (each.to(types.named("f32")).elements() for each in (a, b))
        for of_a, of_b in zip(*runs, strict=True):
            totals = _mfma("f32", of_a, of_b, totals)
        return totals
    return _mfma(op.element, a, b, totals)


def _mfma(element: str, a: Value, b: Value, totals: Value) -> Value:
    name, no_broadcasts = f"llvm.amdgcn.mfma.f32.{_MFMA_SHAPES[element]}", [llvm.i32(0)] * 3
    return llvm.intrinsic(name, [a, b, totals, *no_broadcasts], totals.type)
