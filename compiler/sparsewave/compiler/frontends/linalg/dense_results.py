"""The kernels for a dense output, where only the stored entries need the sparse matrix."""

import abc
from contextlib import nullcontext

from sparsewave.compiler.codegen.primitives.offsets import Offsets
from sparsewave.compiler.dialect.regions import Yield
from sparsewave.compiler.frontends.linalg.bodies import is_zero
from sparsewave.compiler.frontends.linalg.conversion import Conversion
from sparsewave.compiler.frontends.linalg.dense_operands import OutputBuffer, scratch
from sparsewave.compiler.frontends.linalg.expressions import BodyValue, Element, Number, Point
from sparsewave.compiler.frontends.linalg.formats import LevelLayout
from sparsewave.compiler.frontends.linalg.fusion import epilogue_of
from sparsewave.compiler.frontends.linalg.kernels import KernelBuilder
from sparsewave.compiler.frontends.linalg.monoids import Accumulation, as_reduction
from sparsewave.compiler.frontends.linalg.nests import LoopNest
from sparsewave.compiler.frontends.linalg.operands import before_filling
from sparsewave.compiler.frontends.linalg.storage import each_index, helper_name
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.values import Value, select


class DenseResult(Conversion):
    """The base of the conversions whose kernels store a dense tensor, through an epilogue."""

    def __init__(self, nest: LoopNest) -> None:
        super().__init__(nest)
        self.epilogue = epilogue_of(nest)
        self.ops, self._indices = self.epilogue.ops, self.epilogue.indices
        self.present, self.absent = nest.update(nest.matrices), nest.update(())
        self.is_in_place = (
            isinstance(nest.initial, Element)
            and self.epilogue.destination == nest.output
            and self.epilogue.indices == nest.parallel
        )
        """Whether the output's buffer holds the initial values when the kernels start."""

    @abc.abstractmethod
    def launch(self, builder: KernelBuilder, output: Array) -> None: ...

    def updates(self) -> list[BodyValue]:
        return [self.present, self.absent]

    def build(self) -> ir.Value:
        destination, type = before_filling(self.epilogue.destination), self.ops[-1].result.type
        output = OutputBuffer(destination, type, is_read=self.is_in_place)
        initial = [] if self.is_in_place else [self.nest.initial]
        builder = KernelBuilder(self.nest, [*self.updates(), self.epilogue.value, *initial])
        self.launch(builder, output.array)
        return output.result()

    def place(self, point: Point) -> tuple[Value, ...]:
        return tuple(point[loop] for loop in self._indices)

    def point(self, place: tuple[Value, ...]) -> Point:
        return dict(zip(self._indices, place, strict=True))

    def initial(self, builder: KernelBuilder, output: Array, point: Point) -> Value:
        if self.is_in_place:
            return output[self.place(point)]
        return builder.evaluate(self.nest.initial, point)

    def finished(self, builder: KernelBuilder, point: Point, total: Value) -> Value:
        accumulator = self.nest.accumulator
        point = point | {accumulator: total.to(accumulator.type)}
        return builder.evaluate(self.epilogue.value, point)


class Entrywise(DenseResult):
    """Each entry has output elements of its own.

    One kernel writes the result of an empty matrix, and a scatter then writes over that.
    """

    def __init__(self, nest: LoopNest) -> None:
        super().__init__(nest)
        # Otherwise the first kernel would overwrite the initial values that the second reads.
        self.is_in_place &= nest.skips_absent_entries() and self.epilogue.is_empty

    def launch(self, builder: KernelBuilder, output: Array) -> None:
        def result(update: BodyValue, point: Point) -> Value:
            total = self.initial(builder, output, point)
            if update is not self.nest.accumulator:
                total = builder.fold(update, point, total)
            return self.finished(builder, point, total)

        if not self.is_in_place:
            with each_index(output.shape(), helper_name(self.nest.kernel_name, "fill")) as place:
                output[place] = result(self.absent, self.point(place))
        with builder.each_entry("scatter", output) as (point, _):
            Yield.build(values=[*self.place(point), result(self.present, point)])


class RowReduction(DenseResult):
    """A compute reduces each row, for at most two more loops: its head and its feature."""

    def __init__(self, nest: LoopNest, reduction: Accumulation) -> None:
        super().__init__(nest)
        self._reduction = reduction
        self._absent_term = None if nest.skips_absent_entries() else _absent_term(nest, reduction)

    @staticmethod
    def takes(nest: LoopNest, reduction: Accumulation) -> bool:
        [entry] = nest.matrices
        if entry.row not in nest.parallel or len(nest.parallel) > 3:
            return False
        if entry.format.layout is not LevelLayout.CSR and not entry.format.is_sorted:
            return False
        if nest.skips_absent_entries():
            return entry.format.layout is not LevelLayout.COO  # Atomics need no offsets.
        return _absent_term(nest, reduction) is not None

    def launch(self, builder: KernelBuilder, output: Array) -> None:
        entry, matrix, monoid = builder.entry, builder.matrix, self._reduction.monoid
        loops = [entry.row, *builder.features]
        # A compute's output has the row first, so from here on it is a view in that order.
        output = output.transposed([self._indices.index(loop) for loop in loops])
        self._indices = tuple(loops)

        def at_features(head: Value, feature: Value) -> Point:
            return dict(zip(builder.features[::-1], (feature, head), strict=False))

        with matrix.offsets(builder.extents[entry.row], self.nest.kernel_name) as offsets:
            storage = {"offsets": offsets, "columns": matrix.columns, "values": matrix.values}
            with builder.compute("reduce", storage, output, monoid) as (compute, arguments):
                row, column, _, head, feature, value = arguments
                point = at_features(head, feature) | builder.at_entry(row, column, value)
                Yield.build(values=[builder.term(self._reduction, point)])

        starts_from_identity = monoid.is_identity(self.nest.initial)
        is_storable = types.is_float(output.element) or monoid.total_type == output.element
        if (
            starts_from_identity
            and is_storable
            and self.epilogue.is_empty
            and not self._absent_term
        ):
            return
        with compute.epilogue.define() as (row, head, feature, total):
            point = at_features(head, feature) | {entry.row: row}
            if self._absent_term:
                blocks = entry.format.blocks
                stored = blocks.positions(Offsets(offsets).positions(row // blocks.height))
                term = monoid.widened(builder.evaluate(self._absent_term, point))
                is_full = stored.length() == builder.extents[entry.column]
                total = select(is_full, total, monoid.combine(total, term))
            total = monoid.combine(monoid.widened(self.initial(builder, output, point)), total)
            Yield.build(values=[self.finished(builder, point, total)])


class AtomicReduction(DenseResult):
    """A scatter combines each term with its element, which other rows' entries may share."""

    def __init__(self, nest: LoopNest, reduction: Accumulation) -> None:
        super().__init__(nest)
        self._reduction = reduction

    def launch(self, builder: KernelBuilder, output: Array) -> None:
        monoid, shape, name = self._reduction.monoid, output.shape(), self.nest.kernel_name
        is_direct = monoid.total_type == monoid.element == output.element
        with nullcontext(output) if is_direct else scratch(shape, monoid.total_type) as totals:
            if not (is_direct and self.is_in_place):
                job = "zero" if is_zero(self.nest.initial) else "fill"
                with each_index(shape, helper_name(name, job)) as place:
                    totals[place] = monoid.widened(self.initial(builder, output, self.point(place)))
            with builder.each_entry("scatter", totals, monoid) as (point, _):
                Yield.build(values=[*self.place(point), builder.term(self._reduction, point)])
            if not (is_direct and self.epilogue.is_empty):
                with each_index(shape, helper_name(name, "epilogue")) as place:
                    output[place] = self.finished(builder, self.point(place), totals[place])


def _absent_term(nest: LoopNest, reduction: Accumulation) -> BodyValue | None:
    """Returns the term of every absent entry, if taking it once is as good as taking them all."""
    absent = as_reduction(nest.update(()), nest.accumulator)
    if absent is None or absent.monoid != reduction.monoid or len(nest.reductions) > 1:
        return None
    return absent.term if absent.monoid.is_idempotent and isinstance(absent.term, Number) else None
