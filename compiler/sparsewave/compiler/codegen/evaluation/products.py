"""Finds the products in a computation that a matrix unit can take over.

A *dot product* contracts a dense row of the entry's row with one of its column. A *weighted row* is
a term that is a dense row of the entry's column, times scalars of the entry. Each such dense row is
loaded in a 16-bit type, and may be replaced by zeros under a condition.

Derived gradients guard their products, so that 0 times an infinity is 0. A weighted row may have
such guards, since they change only NaNs, for which the traversal evaluates the term as it stands.
"""

from collections.abc import Iterator
from typing import NamedTuple

from sparsewave.bundle.matrix_units import ELEMENTS
from sparsewave.compiler.codegen.evaluation.dataflow import (
    OF_THE_ENTRY,
    Dataflow,
    Leaf,
    Source,
    is_zero,
)
from sparsewave.compiler.codegen.evaluation.panels import Fragment, zipped
from sparsewave.compiler.codegen.evaluation.scope import Scope
from sparsewave.compiler.dialect.compute import Contract
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.values import select

_DIFFERS = 13
"""MLIR's number for the predicate `une`."""


class DenseRow(NamedTuple):
    """`load` along `axis`, or zeros where there is a `condition` that does not hold."""

    load: ir.Value
    axis: Source
    condition: ir.Value | None = None

    @property
    def roots(self) -> list[ir.Value]:
        return [self.load] if self.condition is None else [self.load, self.condition]

    def evaluate(self, scope: Scope) -> Fragment:
        if self.condition is None:
            return scope[self.load]
        pairs = zipped(scope[self.condition], scope[self.load])
        return [select(holds, element, 0) for holds, element in pairs]


class DotProduct(NamedTuple):
    contraction: Contract
    of_row: DenseRow
    of_column: DenseRow


class WeightedRow(NamedTuple):
    weights: list[ir.Value]
    row: DenseRow


class Products:
    def __init__(self, flow: Dataflow) -> None:
        self._flow = flow
        contractions = [
            each
            for each in flow.contractions(flow.terms)
            if not flow.sources(each.total.handle) <= {Leaf.ROW, Leaf.HEAD}
        ]
        dots = list(map(self._dot_product, contractions))
        wide = [term for term in flow.terms if Leaf.FEATURE in flow.sources(term)]
        rows = {term: self._weighted_row(term) for term in wide}
        self.dots = [dot for dot in dots if dot]
        self.rows = {term: row for term, row in rows.items() if row}
        self._is_whole = all(dots) and all(rows.values())

    def objections(self) -> Iterator[str]:
        """Yields the reasons why the computation is not made of these products."""
        dense = [row.row for row in self.rows.values()]
        dense += [row for dot in self.dots for row in (dot.of_row, dot.of_column)]
        if not self._is_whole or len({row.load.type for row in dense}) != 1:
            yield (
                "needs dot products of a row's and a column's dense rows, or terms that weigh a "
                f"column's dense row, all in {' or all in '.join(ELEMENTS)}"
            )

    def column_scalars(self) -> list[ir.Value]:
        """Returns the loads of one float for each column, of which the terms' scalars are made."""
        flow, dense = self._flow, [each.row.load for each in self.rows.values()]
        dense += [dot.contraction.total.handle for dot in self.dots]
        dense += [each.row.condition for each in self.rows.values() if each.row.condition]
        return [
            value
            for value in flow.under(flow.terms, stop=dense)
            if flow.is_direct_load(flow.producers[value]) and types.is_float(value.type)
            if flow.sources(value) - {Leaf.HEAD} == {Leaf.COLUMN}
        ]

    def narrow(self, value: ir.Value) -> ir.Value | None:
        """Returns the 16-bit float that `value` widens to f32, if it does."""
        widened = self._operands(value, "arith.extf") if str(value.type) == "f32" else []
        return next((each for each in widened if str(each.type) in ELEMENTS), None)

    def _dot_product(self, contraction: Contract) -> DotProduct | None:
        factors = self._flow.factors(contraction.body.yielded[0])
        if len(factors) != 2 or contraction.bound or not contraction.is_outermost:
            return None
        for first, second in (factors, factors[::-1]):
            of_row = self._dense_row(first, Leaf.ROW, contraction.index)
            of_column = self._dense_row(second, Leaf.COLUMN, contraction.index)
            if of_row and of_column and is_zero(contraction.initial.handle):
                return DotProduct(contraction, of_row, of_column)
        return None

    def _weighted_row(self, term: ir.Value) -> WeightedRow | None:
        weights: list[ir.Value] = []
        while len(factors := self._flow.factors(term := self._unguarded(term))) == 2:
            wide = [each for each in factors if Leaf.FEATURE in self._flow.sources(each)]
            if len(wide) != 1:
                return None
            [term] = wide
            weights += [each for each in factors if each != term]
        row = self._dense_row(term, Leaf.COLUMN, Leaf.FEATURE)
        return row and WeightedRow(weights, row)

    def _unguarded(self, value: ir.Value) -> ir.Value:
        """Returns p, if `value` is `select(c & (p != p), 0, p)`."""
        choice = self._operands(value, "arith.select")
        if not choice or not is_zero(choice[1]):
            return value
        condition, _, product = choice
        is_guard = any(
            self._operands(each, "arith.cmpf") == [product, product]
            and self._flow.producers[each].attributes["predicate"].value == _DIFFERS
            for each in self._operands(condition, "arith.andi")
        )
        return product if is_guard else value

    def _operands(self, value: ir.Value, name: str) -> list[ir.Value]:
        """Returns those of the operation that gives `value`, if it has that name."""
        op = self._flow.producers.get(value)
        return list(op.operands) if op is not None and op.name == name else []

    def _dense_row(self, value: ir.Value, owner: Leaf, axis: Source) -> DenseRow | None:
        flow, condition = self._flow, None
        others = (OF_THE_ENTRY | {Leaf.ROW, Leaf.FEATURE}) - {owner, axis}
        if not others.isdisjoint(flow.sources(value)) or not flow.is_speculatable([value]):
            return None
        if (choice := self._operands(value, "arith.select")) and is_zero(choice[2]):
            condition, value, _ = choice
        load = self.narrow(value)
        if load is None or not (address := self._operands(load, "memref.load")):
            return None
        *outer, last = map(flow.source, address)
        return DenseRow(load, axis, condition) if last == axis and axis not in outer else None
