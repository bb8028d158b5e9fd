"""Recognises a sum of products by its structure, whichever linalg operation spells it."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from sparsewave.bundle.elements import FLOATS
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.operations import children, producer

NAMED_FORMS = {"linalg.matvec": "ik,k->i", "linalg.matmul": "ik,kj->ij"}
GENERIC = "linalg.generic"


class Contraction(NamedTuple):
    op: ir.Operation
    factors: list[ir.Value]
    """The inputs in the order of the formula, which need not be the operation's."""
    zeros: ir.Value
    destination: ir.Value
    """The tensor that was filled to give `zeros`, or `zeros` itself."""


def contraction(op: ir.Operation, formula: str) -> Contraction | None:
    """Matches `op` as the einsum `formula` added to zeros, all in tensors of one float type."""
    *inputs, zeros = op.operands
    if len(op.results) != 1 or len(inputs) != formula.count(",") + 1:
        return None
    types = [value.type for value in op.operands]
    if not all(isinstance(type, ir.RankedTensorType) for type in types):
        return None
    elements = {str(type.element_type) for type in types}
    if len(elements) != 1 or elements.isdisjoint(FLOATS) or not _adds_a_product(op):
        return None
    order, destination = _factor_order(op, formula), _zeroed(zeros)
    if order is None or destination is None:
        return None
    return Contraction(op, [inputs[at] for at in order], zeros, destination)


def _factor_order(op: ir.Operation, formula: str) -> Sequence[int] | None:
    """Returns which input each factor is, under whatever order of loops makes the maps fit."""
    factors, result = formula.split("->")
    subscripts = factors.split(",")
    if "indexing_maps" not in op.attributes:
        return range(len(subscripts)) if NAMED_FORMS.get(op.name) == formula else None
    *input_maps, result_map = op.attributes["indexing_maps"]
    for loops in itertools.permutations(sorted(set("".join(subscripts)))):
        if result_map != _map(loops, result) or not _reduces_the_rest(op, loops, result):
            continue
        wanted = [_map(loops, subscript) for subscript in subscripts]
        if all(map in input_maps for map in wanted):
            return [input_maps.index(map) for map in wanted]
    return None


def _map(loops: Sequence[str], subscript: str) -> ir.Attribute:
    results = [ir.AffineDimExpr.get(loops.index(letter)) for letter in subscript]
    return ir.AffineMapAttr.get(ir.AffineMap.get(len(loops), 0, results))


def _reduces_the_rest(op: ir.Operation, loops: Sequence[str], result: str) -> bool:
    kinds = ("parallel" if letter in result else "reduction" for letter in loops)
    wanted = [ir.Attribute.parse(f"#linalg.iterator_type<{kind}>") for kind in kinds]
    return op.name != GENERIC or list(op.attributes["iterator_types"]) == wanted


def _adds_a_product(op: ir.Operation) -> bool:
    """Returns whether the body is exactly the output plus the product of all inputs."""
    *inputs, output = op.regions[0].blocks[0].arguments
    *body, terminator = children(op)
    total = producer(terminator.operands[0])
    if len(body) != len(inputs) or total is None or total.name != "arith.addf":
        return False
    terms = [term for term in total.operands if term != output]
    factors = _factors(terms[0]) if len(terms) == 1 else []
    return len(factors) == len(inputs) and all(value in factors for value in inputs)


def _factors(value: ir.Value) -> list[ir.Value]:
    op = producer(value)
    if op is None or op.name != "arith.mulf":
        return [value]
    return [factor for operand in op.operands for factor in _factors(operand)]


def _zeroed(tensor: ir.Value) -> ir.Value | None:
    """Returns the tensor whose place `tensor` takes, if it holds only zeros."""
    op = producer(tensor)
    if op is None:
        return None
    if op.name == "tensor.cast":
        return _zeroed(op.operands[0])
    if op.name in ("linalg.fill", GENERIC) and len(op.results) == 1:
        *inputs, destination = op.operands
        *body, terminator = children(op)
        fed = dict(zip(op.regions[0].blocks[0].arguments, inputs, strict=False))
        element = terminator.operands[0]
        covers = op.name != GENERIC or _writes_everywhere(op, destination.type.rank)
        return destination if covers and not body and _is_zero(fed.get(element, element)) else None
    return tensor if _is_zero(op.operands[0] if op.name == "tensor.splat" else tensor) else None


def _writes_everywhere(op: ir.Operation, rank: int) -> bool:
    *_, output_map = op.attributes["indexing_maps"]
    return bool(output_map == ir.AffineMapAttr.get(ir.AffineMap.get_identity(rank)))


def _is_zero(value: ir.Value) -> bool:
    """Returns whether `value` is the constant +0. An empty row would keep a -0."""
    op = producer(value)
    if op is None or op.name != "arith.constant":
        return False
    number = op.attributes["value"]
    if isinstance(number, ir.DenseElementsAttr) and number.is_splat:
        number = number.get_splat_value()
    is_float = isinstance(number, ir.FloatAttr)
    return is_float and number.value == 0 and math.copysign(1, number.value) > 0
