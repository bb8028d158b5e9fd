"""What the kernels of every loop nest share: their operands, dense loops and `compute`."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from sparsewave.compiler.codegen.primitives.ranges import unravel
from sparsewave.compiler.dialect.compute import Compute, Contract
from sparsewave.compiler.dialect.regions import Yield
from sparsewave.compiler.frontends.linalg.dense_operands import input_arrays
from sparsewave.compiler.frontends.linalg.expressions import (
    Apply,
    BodyValue,
    Point,
    evaluate,
)
from sparsewave.compiler.frontends.linalg.formats import LevelLayout
from sparsewave.compiler.frontends.linalg.monoids import Accumulation, ArithMonoid, as_reduction
from sparsewave.compiler.frontends.linalg.nests import LoopNest
from sparsewave.compiler.frontends.linalg.storage import MatrixArrays
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import for_loop
from sparsewave.compiler.ir.builder.values import Value, constant


class KernelBuilder:
    """Builds parts of a loop nest's kernels. Make it on the host, after claiming the output.

    `roots` are all the expressions that the kernels will evaluate.
    """

    def __init__(self, nest: LoopNest, roots: Sequence[BodyValue]) -> None:
        self.nest, self.entry = nest, nest.matrices[0]
        self.matrices = {entry: MatrixArrays(entry.tensor, entry.format) for entry in nest.matrices}
        self.matrix = self.matrices[self.entry]
        self.extents = {loop: nest.extent(loop) for loop in nest.loops}
        self._arrays = input_arrays(roots)
        sparse = (self.entry.row, self.entry.column)
        self.features = [loop for loop in nest.parallel if loop not in sparse]
        """The loops that index the output and not the matrix."""
        self._contracted = [loop for loop in nest.reductions if loop not in sparse]

    def evaluate(self, expression: BodyValue, point: Point) -> Value:
        return evaluate(expression, point, self._arrays)

    def fold(self, update: BodyValue, point: Point, old: Value) -> Value:
        """Returns what `update` makes of `old`, over the reduction loops that the matrix lacks."""
        accumulator = self.nest.accumulator
        if self._contracted and (reduction := as_reduction(update, accumulator)):
            monoid = reduction.monoid
            return monoid.combine(monoid.widened(old), self.term(reduction, point)).to(old.type)

        def step(point: Point, so_far: Value) -> Value:
            return self.evaluate(update, point | {accumulator: so_far})

        return self._loops(self._contracted, point, old, step)

    def term(self, reduction: Accumulation, point: Point) -> Value:
        """Returns an entry's terms, combined over the reduction loops that the matrix lacks."""
        monoid = reduction.monoid
        if not self._contracted:
            return self.widened_term(reduction, point)
        is_in_compute = ir.InsertionPoint.current.block.owner.operation.name == Compute.name
        if monoid.is_sum and is_in_compute:
            return self._contraction(self._contracted, reduction, point)

        def step(point: Point, so_far: Value) -> Value:
            return monoid.combine(so_far, self.widened_term(reduction, point))

        return self._loops(self._contracted, point, identity_of(monoid), step)

    @contextmanager
    def compute(
        self, kind: str, storage: dict[str, Any], output: Array, monoid: ArithMonoid | None = None
    ) -> Iterator[tuple[Compute, list[Value]]]:
        """Builds a `compute` over the matrix. The block builds its term, given its arguments."""
        is_csr = list(storage) == ["offsets", "columns", "values"]
        compute = Compute.build(
            storage=list(storage.values()),
            outputs=[output],
            identity=[identity_of(monoid)] if monoid else [],
            kind=kind,
            heads=(kind == "reduce" and len(self.features) == 2) or None,
            arrays=None if is_csr else list(storage),
            traversal=None if kind == "scatter" else "auto",
            kernel_name=self.nest.kernel_name,
            **self.entry.format.blocks.attributes(),
        )
        with compute.term.define() as arguments:
            yield compute, arguments
        if monoid:
            with compute.combine.define() as (left, right):
                Yield.build(values=[monoid.combine(left, right)])

    @contextmanager
    def each_entry(
        self, kind: str, output: Array, monoid: ArithMonoid | None = None
    ) -> Iterator[tuple[Point, Value]]:
        """Builds the term of a map or a scatter, given its point and its entry's number."""
        storage: dict[str, Any] = {**self.matrix.indices, "values": self.matrix.values}
        stored_rows = storage.pop("rows") if self.entry.format.layout is LevelLayout.DCSR else None
        extents = [self.extents[at] for at in self.features]
        height = self.entry.format.blocks.height
        if extents:
            storage["features"] = functools.reduce(Value.__mul__, extents)
        with self.compute(kind, storage, output, monoid) as (_, arguments):
            row, column, number, _head, feature, value = arguments
            if stored_rows is not None:
                row = stored_rows[row // height].to_index() * height + row % height
            point = dict(zip(self.features, unravel(feature, extents), strict=False))
            yield point | self.at_entry(row, column, value), number

    def at_entry(self, row: Value, column: Value, value: Value) -> Point:
        return {self.entry.row: row, self.entry.column: column, self.entry: value}

    def widened_term(self, reduction: Accumulation, point: Point) -> Value:
        """Returns a term in the totals' type. A product of narrow floats is not rounded first."""
        monoid, term = reduction
        is_product = isinstance(term, Apply) and term.name == "arith.mulf" and monoid.is_sum
        factors = term.operands if is_product else (term,)
        widened = (monoid.widened(self.evaluate(factor, point)) for factor in factors)
        return functools.reduce(Value.__mul__, widened)

    def _contraction(self, loops: list[BodyValue], reduction: Accumulation, point: Point) -> Value:
        if not loops:
            return self.widened_term(reduction, point)
        contraction = Contract.build(
            initial=identity_of(reduction.monoid), bound=[self.extents[loops[0]]]
        )
        with contraction.body.define() as (index,):
            Yield.build(values=[self._contraction(loops[1:], reduction, point | {loops[0]: index})])
        return contraction.total

    def _loops(
        self,
        loops: list[BodyValue],
        point: Point,
        initial: Value,
        step: Callable[[Point, Value], Value],
    ) -> Value:
        if not loops:
            return step(point, initial)

        @for_loop(0, self.extents[loops[0]], initial=initial)
        def total(index: Value, so_far: Value) -> Value:
            return self._loops(loops[1:], point | {loops[0]: index}, so_far, step)

        return total


def identity_of(monoid: ArithMonoid) -> Value:
    return constant(monoid.identity(monoid.total_type), monoid.total_type)
