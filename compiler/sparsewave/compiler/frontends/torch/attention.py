"""Sparse attention, as PyTorch spells it:

scores = torch.sparse.sampled_addmm(mask, query, key.transpose(0, 1), beta=0, alpha=scale)
return torch.sparse.mm(torch.sparse.softmax(scores.to_sparse(), 1), value)
"""

from collections.abc import Callable

from sparsewave.bundle.manifest.applications import ATTENTION
from sparsewave.compiler.dialect.products import Sddmm, Spmm
from sparsewave.compiler.dialect.regions import Yield
from sparsewave.compiler.dialect.rows import CsrRowReduce, CsrRowwiseMap
from sparsewave.compiler.frontends.torch import functions
from sparsewave.compiler.frontends.torch.graph import CsrTensor, TorchGraph, TorchOperand
from sparsewave.compiler.frontends.torch.spmm import dense_sides, final_product
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.values import Value, exp

SOFTMAX = "torch.aten._sparse_softmax.int"
_PLAIN_TRANSPOSES = ("torch.aten.t", "torch.aten.numpy_T")


def convert_attention(graph: TorchGraph) -> None:
    product = final_product(graph)
    softmax = product["sparse"].result_of(SOFTMAX, "self", "dim", "dtype")
    options = ("layout", "blocksize", "dense_dim")
    to_coo = softmax["self"].result_of("torch.aten.to_sparse", "self", *options)
    sampled = to_coo["self"].result_of(
        "torch.aten.sparse_sampled_addmm", "self", "mat1", "mat2", "beta", "alpha"
    )
    if _axis(softmax["dim"]) != 1:
        raise softmax["dim"].must("be 1", softmax["dim"].number())
    for option in (softmax["dtype"], *(to_coo[name] for name in options)):
        option.check_none()
    if sampled["beta"].number() != 0:
        raise sampled["beta"].must("be 0", sampled["beta"].number())
    scale = sampled["alpha"].number()

    mask, key = sampled["self"].csr_argument(), _untransposed(sampled["mat2"])
    depth = sampled["mat1"].dense_argument().columns
    query = CsrTensor(mask.rows, depth, mask.element)
    transposed_key = CsrTensor(depth, mask.columns, mask.element)
    key.dense_argument()
    key.check_is(CsrTensor(mask.columns, depth, mask.element))
    sampled["mat1"].check_is(query)
    sampled["mat2"].check_is(transposed_key)
    for scores in (to_coo["self"], softmax["self"], product["sparse"]):
        scores.check_is(mask)
    value, output = dense_sides(product, mask)

    parameters = [
        *functions.csr(mask),
        *map(functions.dense, (query, transposed_key, value)),
        functions.per_nonzero(mask.element),
        *[functions.per_row(mask)] * 2,
        functions.dense(output),
    ]
    with functions.replacement(graph, parameters) as arrays, product.op.location:
        _build(arrays, scale)


def _axis(operand: TorchOperand) -> float:
    if (number := operand.number()) not in (-2, -1, 0, 1):
        raise operand.must("be an axis of a matrix", number)
    return number % 2


def _untransposed(operand: TorchOperand) -> TorchOperand:
    if operand.source in _PLAIN_TRANSPOSES:
        return operand.result_of(operand.source, "self")["self"]
    transpose = operand.result_of("torch.aten.transpose.int", "self", "dim0", "dim1")
    if _axis(transpose["dim0"]) == _axis(transpose["dim1"]):
        raise transpose["dim1"].must("differ from 'dim0'", transpose["dim1"].number())
    return transpose["self"]


def _build(arrays: list[Array], scale: float) -> None:
    offsets, columns, mask, query, transposed_key, value, scores, maxima, sums, output = arrays
    names = (stage.name for stage in ATTENTION.stages)
    pattern = {"offsets": offsets, "columns": columns}

    def reduce_rows(kind: str, out: Array) -> None:
        CsrRowReduce.build(**pattern, values=scores, out=out, kind=kind, kernel_name=next(names))

    def map_rows(per_row: Array, combine: Callable[[Value, Value], Value]) -> None:
        op = CsrRowwiseMap.build(
            **pattern, values=scores, per_row=per_row, out=scores, kernel_name=next(names)
        )
        with op.body.define() as (score, shared):
            Yield.build(values=[combine(score, shared)])

    sddmm = Sddmm.build(
        **pattern, values=mask, lhs=query, rhs=transposed_key, out=scores, kernel_name=next(names)
    )
    with sddmm.body.define() as (_, dot):  # With beta 0, not even a NaN in the mask counts.
        Yield.build(values=[(dot.to(types.accumulator(dot.type)) * scale).to(dot.type)])
    reduce_rows("max", maxima)
    map_rows(maxima, lambda score, maximum: exp(score - maximum))
    reduce_rows("sum", sums)
    map_rows(sums, lambda weight, total: weight / total)
    Spmm.build(**pattern, values=scores, b=value, c=output, kernel_name=next(names))
