"""Lowers `sparsewave.matrix_multiply` to two `mma.sync` of the shape m16n8k16.

With g = lane / 4 and t = lane % 4, the PTX ISA gives a lane these pairs of elements:

| Operand | Its pairs, in order |
| --- | --- |
| A[m, k] | [g, 2 t], [g + 8, 2 t], [g, 2 t + 8], [g + 8, 2 t + 8], each with the next k |
| B[k, n] | [2 t, g], [2 t + 8, g], each with the next k |
| C[m, n] | [g, 2 t], [g + 8, 2 t], each with the next n |

So g is the line and t is the part. The first pair of a run of four takes the place of k = 2 t, and
its second that of k = 2 t + 8, in both operands. Each instruction takes one of the lane's two rows
of `right`, and adds to one pair of each run of the result.
"""

from collections.abc import Sequence

from sparsewave.bundle.chips import Target
from sparsewave.compiler.backends.llvm import builder as llvm
from sparsewave.compiler.dialect.matrices import MatrixMultiply
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.values import Value, emit, vector_of
from sparsewave.compiler.ir.operations import before, replace


def lower_matrix_products(module: ir.Operation, target: Target) -> None:
    for op in MatrixMultiply.find_in(module):
        op.require_unit_of(target)
        with before(op.handle):
            result = product(op)
        replace(op.handle, [result.handle])


def product(op: MatrixMultiply) -> Value:
    upper_first, upper_second, lower_first, lower_second = _pairs(op.left)
    a = [upper_first, lower_first, upper_second, lower_second]
    b, totals = _pairs(op.right), op.totals.elements()
    upper, lower = totals[:4], totals[4:]
    for pair in (slice(0, 2), slice(2, 4)):
        sums = mma_sync(op.element, a, b[pair], upper[pair] + lower[pair])
        upper[pair], lower[pair] = sums[:2], sums[2:]
    return vector_of(upper + lower)


def mma_sync(
    element: str, a: Sequence[Value], b: Sequence[Value], c: Sequence[Value]
) -> list[Value]:
    """Builds the instruction. LLVM's intrinsic is convergent, so no branch comes to enclose it."""
    if element == "f16":  # Its intrinsic takes pairs, where that of bf16 takes words.
        name, pair = "f32.f32", ir.VectorType.get([2], types.named(element))
        a, b = ([llvm.reinterpret(word, pair) for word in words] for words in (a, b))
    else:
        name = element
    results = llvm.struct_type([each.type for each in c])
    sums = llvm.intrinsic(f"llvm.nvvm.mma.m16n8k16.row.col.{name}", [*a, *b, *c], results)
    return [llvm.member(sums, each.type, at) for at, each in enumerate(c)]


def _pairs(fragment: Value) -> list[Value]:
    return emit("vector.bitcast", [fragment], ir.VectorType.get([4], types.integer(32))).elements()
