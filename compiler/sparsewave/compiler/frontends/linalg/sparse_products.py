"""The product of two sparse matrices as a sparse matrix, within a third one's pattern or not."""

import itertools
from contextlib import ExitStack
from typing import Any

from sparsewave.compiler.dialect.regions import Yield
from sparsewave.compiler.dialect.spgemm import Spgemm, SpgemmColumns, SpgemmOffsets
from sparsewave.compiler.frontends.linalg.assembly import Assembly
from sparsewave.compiler.frontends.linalg.bodies import is_zero
from sparsewave.compiler.frontends.linalg.conversion import Conversion
from sparsewave.compiler.frontends.linalg.dense_operands import scratch
from sparsewave.compiler.frontends.linalg.expressions import (
    BodyValue,
    Invariant,
    Number,
    Point,
    nodes,
    uses,
)
from sparsewave.compiler.frontends.linalg.formats import format_of, index_widths
from sparsewave.compiler.frontends.linalg.kernels import KernelBuilder
from sparsewave.compiler.frontends.linalg.monoids import as_reduction, total_type_of
from sparsewave.compiler.frontends.linalg.nests import LoopNest
from sparsewave.compiler.frontends.linalg.storage import each_index, helper_name
from sparsewave.compiler.frontends.linalg.support import Unsupported
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.values import Value, constant


class SparseProduct(Conversion):
    """`spgemm` folds the terms. The pattern is the mask's, or comes from the symbolic phase."""

    def __init__(self, nest: LoopNest) -> None:
        super().__init__(nest)
        if (format := format_of(nest.output)) is None:
            raise Unsupported("its sparse output is not a matrix in CSR, CSC, DCSR, COO or BSR")
        if not isinstance(nest.initial, Number | Invariant):
            raise Unsupported("it adds a product of sparse matrices to one that may have entries")
        self._format = format
        row, column = nest.parallel[:: -1 if format.is_transposed else 1]
        by_loops = {(entry.row, entry.column): entry for entry in nest.matrices}
        inner, *others = nest.reductions
        self._loops, self._mask = (row, inner, column), by_loops.get((row, column))
        factors = [by_loops[at] for at in ((row, inner), (inner, column)) if at in by_loops]
        if others or len(factors) != 2 or len(nest.matrices) != 2 + bool(self._mask):
            raise Unsupported(
                "it has several sparse operands, and is not a product of two whose levels, "
                "like the output's, all start with rows or all with columns"
            )
        self._left, self._right = factors
        formats = [format, *(entry.format for entry in nest.matrices)]
        if not all(each.is_sorted and each.blocks.area == 1 for each in formats):
            raise Unsupported("kernels multiply only matrices that are ordered and have no blocks")
        counts = range(len(nest.matrices))
        fewer = (each for n in counts for each in itertools.combinations(nest.matrices, n))
        if any(nest.update(stored) is not nest.accumulator for stored in fewer):
            raise Unsupported("its body may change the output where a matrix has no entry")
        self._update = nest.update(nest.matrices)
        self._reduction = as_reduction(self._update, nest.accumulator)
        self._term = self._reduction.term if self._reduction else _term_of(self._update, nest)

    def build(self) -> ir.Value:
        nest, name, word = self.nest, self.nest.kernel_name, types.integer(32)
        # An entry of the mask that gets no term must not show the identity.
        has_gaps = bool(self._mask) and not is_zero(nest.initial)
        with ExitStack() as temporaries:
            keep, builder = temporaries.enter_context, KernelBuilder(nest, [self._update])
            offsets = {
                entry: keep(matrix.offsets(builder.extents[entry.row], name))
                for entry, matrix in builder.matrices.items()
            }
            left, right = builder.matrices[self._left], builder.matrices[self._right]
            factors: dict[str, Any] = {
                "left_offsets": offsets[self._left],
                "left_columns": left.columns,
                "right_offsets": offsets[self._right],
                "right_columns": right.columns,
            }
            assembly = Assembly(nest, self._format, temporaries, has_gaps=has_gaps)
            index = word if index_widths(nest.output) == (32, 32) else types.index()
            rows = builder.extents[self._left.row]
            starts = assembly.array(rows + 1, index)
            if self._mask:
                given = builder.matrices[self._mask].columns
                columns = assembly.array(count := given.size(), index)
                _copy(offsets[self._mask], starts, helper_name(name, "offsets"))
                _copy(given, columns, helper_name(name, "columns"))
            else:
                SpgemmOffsets.build(
                    **factors, offsets=starts, kernel_name=helper_name(name, "offsets")
                )
                columns = assembly.array(count := starts[rows].to_index(), index)
                SpgemmColumns.build(
                    **factors,
                    offsets=starts,
                    columns=columns,
                    kernel_name=helper_name(name, "columns"),
                )
            values = assembly.array(count, nest.accumulator.type)
            marks = [keep(scratch([count], word))] if has_gaps else []
            initial = self._widened(builder.evaluate(nest.initial, {}))
            product = Spgemm.build(
                **factors,
                left_values=left.values,
                right_values=right.values,
                offsets=starts,
                columns=columns,
                outputs=[values, *marks],
                identity=[initial, *(constant(0, word) for _ in marks)],
                kernel_name=name,
            )
            self._define_regions(product, builder)
            return assembly.result(*marks)

    def _define_regions(self, product: Spgemm, builder: KernelBuilder) -> None:
        """A second total, if there is one, marks the entries that get a term."""
        _, *marks = product.identity
        with product.term.define() as arguments:
            point: Point = dict(
                zip((*self._loops, self._left, self._right), arguments, strict=True)
            )
            if self._mask:
                mask, (row, _, column, *_) = builder.matrices[self._mask], arguments
                _, point[self._mask] = mask.at(row, mask.find(row, column)[1])
            if self._reduction:
                term = builder.widened_term(self._reduction, point)
            else:
                term = self._widened(builder.evaluate(self._term, point))
            Yield.build(values=[term, *(mark.like(1) for mark in marks)])
        with product.combine.define() as arguments:
            so_far, term = arguments[:: len(product.identity)]
            if self._reduction:
                total = self._reduction.monoid.combine(so_far, term)
            else:
                type = self.nest.accumulator.type
                point = {self.nest.accumulator: so_far.to(type), self._term: term.to(type)}
                total = self._widened(builder.evaluate(self._update, point))
            Yield.build(values=[total, *(mark.like(1) for mark in marks)])

    def _widened(self, value: Value) -> Value:
        if self._reduction:
            return self._reduction.monoid.widened(value)
        return value.to(total_type_of(value.type))


def _term_of(update: BodyValue, nest: LoopNest) -> BodyValue:
    """Returns the one value that an update takes in, such as that of a minimum by `select`."""
    steps = [node for node in nodes([update]) if uses(node, nest.accumulator)]
    inputs = {operand for step in steps for operand in step.operands}.difference(steps)
    terms = [each for each in inputs if not isinstance(each, Number | Invariant)]
    if len(terms) != 1 or terms[0].type != nest.accumulator.type:
        raise Unsupported("its body does not combine the output with one term of the same type")
    return terms[0]


def _copy(source: Array, destination: Array, name: str | None) -> None:
    with each_index([destination.size()], name) as (at,):
        destination[at] = source[at].to_index()
