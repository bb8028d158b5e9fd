"""Recognises the computations that are made of matrix products, and so can run on row windows.

It accepts no more than `compiler/codegen/evaluation/products.py`, which defines the products.
"""

import functools
from typing import NamedTuple

from sparsewave.bundle.computation import Computation, Expression, Kind
from sparsewave.bundle.computation.expression import COLUMN, FEATURE, HEAD, ROW, axis, nodes_of

_COORDINATES = ("row", "column", "entry", "value")
_MAY_FAULT = ("contract", "floor_divide", "remainder")


class ProductCounts(NamedTuple):
    dots: int
    weighted_rows: int


@functools.lru_cache(1024)
def products_of(computation: Computation) -> ProductCounts | None:
    """Returns None unless all the work on dense rows is such products, and is summed in f32."""
    contractions = [
        node
        for node in computation.entry_nodes
        if node.operator == "contract"
        and not (_coordinates(node) <= {"row"} and node.free_axes <= {HEAD.detail})
    ]
    wide = [term for term in dict.fromkeys(computation.terms) if FEATURE.detail in term.free_axes]
    if computation.kind is Kind.MAP:
        fits = bool(contractions) and not computation.has_features
        fits &= all(FEATURE.detail not in output.value.free_axes for output in computation.outputs)
    else:
        monoid, terms = computation.monoid, computation.terms
        fits = bool(wide) and computation.has_features and all(t.type == "f32" for t in terms)
        fits = fits and (monoid.name == "sum" if monoid else terms[0] not in wide)
    if fits and all(map(_is_dot_product, contractions)) and all(map(_is_weighted_row, wide)):
        return ProductCounts(len(contractions), len(wide))
    return None


def accesses_by_entry(computation: Computation) -> int:
    """Returns how many arrays have an element of their own loaded or stored for each entry."""
    arrays = {
        node.detail
        for node in computation.entry_nodes
        if node.operator in ("load", "value")
        and _coordinates(node) not in (set(), {"row"}, {"column"})
    }
    if computation.kind is Kind.MAP:
        arrays.update(output.name for output in computation.outputs)
    return len(arrays)


def _is_dot_product(contraction: Expression) -> bool:
    [body], along = contraction.operands, axis(int(contraction.detail or 0))
    return body.operator == "multiply" and any(
        _is_dense_row(first, ROW, along) and _is_dense_row(second, COLUMN, along)
        for first, second in (body.operands, body.operands[::-1])
    )


def _is_weighted_row(term: Expression) -> bool:
    while (term := _unguarded(term)).operator == "multiply":
        term, *others = (each for each in term.operands if FEATURE.detail in each.free_axes)
        if others:
            return False
    return _is_dense_row(term, COLUMN, FEATURE)


def _unguarded(node: Expression) -> Expression:
    """Returns p, if `node` is `where(c & (p != p), 0, p)`."""
    if node.operator != "where":
        return node
    condition, instead, product = node.operands
    is_nan = Expression("ne", "i1", (product, product))
    is_guard = condition.operator == "and" and is_nan in condition.operands
    return product if is_guard and _is_zero(instead) else node


def _is_zero(node: Expression) -> bool:
    return (node.operator, node.detail) == ("constant", 0)


def _is_dense_row(node: Expression, owner: Expression, along: Expression) -> bool:
    if _coordinates(node) != {owner.operator} or not node.free_axes <= {HEAD.detail, along.detail}:
        return False
    if any(map(_may_fault, nodes_of([node]))):
        return False
    if node.operator == "where":
        condition, node, otherwise = node.operands
        if not _is_zero(otherwise) or along.detail in condition.free_axes:
            return False
    if (node.operator, node.type) != ("cast", "f32") or node.operands[0].operator != "load":
        return False
    *outer, last = node.operands[0].operands
    return last == along and along not in outer


def _may_fault(node: Expression) -> bool:
    is_indirect = node.operator == "load" and any(index.operands for index in node.operands)
    return is_indirect or node.operator in _MAY_FAULT


def _coordinates(root: Expression) -> set[str]:
    return {node.operator for node in nodes_of([root])}.intersection(_COORDINATES)
