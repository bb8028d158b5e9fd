"""The kernel of last resort for a dense output, which runs the loop nest as it is written."""

import itertools

from sparsewave.compiler.frontends.linalg.dense_results import DenseResult
from sparsewave.compiler.frontends.linalg.expressions import BodyValue, Point, StoredEntry
from sparsewave.compiler.frontends.linalg.kernels import KernelBuilder
from sparsewave.compiler.frontends.linalg.nests import LoopNest
from sparsewave.compiler.frontends.linalg.storage import each_index
from sparsewave.compiler.frontends.linalg.support import Unsupported
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import cond, for_loop
from sparsewave.compiler.ir.builder.values import Value


class Sweep(DenseResult):
    """A thread takes an output element, and runs the reduction loops in order.

    It searches for each entry, or walks a row's stored ones if the others change nothing.
    """

    def __init__(self, nest: LoopNest) -> None:
        super().__init__(nest)
        if not all(entry.format.is_sorted for entry in nest.matrices):
            raise Unsupported("it needs a matrix's entries in order, and a level is 'nonordered'")
        counts = range(len(nest.matrices) + 1)
        subsets = (each for n in counts for each in itertools.combinations(nest.matrices, n))
        self._updates = {stored: nest.update(stored) for stored in subsets}

    def updates(self) -> list[BodyValue]:
        return list(self._updates.values())

    def launch(self, builder: KernelBuilder, output: Array) -> None:
        with each_index(output.shape(), self.nest.kernel_name) as place:
            point = self.point(place)
            initial = self.initial(builder, output, point)
            total = self._loops(builder, self.nest.reductions, point, initial)
            output[place] = self.finished(builder, point, total)

    def _loops(
        self, builder: KernelBuilder, loops: list[BodyValue], point: Point, initial: Value
    ) -> Value:
        if not loops:
            return self._step(builder, self.nest.matrices, (), point, initial)
        (loop, *inner), entry = loops, builder.entry
        if loop is entry.column and entry.row in point and self.nest.skips_absent_entries():
            row = point[entry.row]

            @for_loop(*builder.matrix.positions(row), initial=initial)
            def over_stored(position: Value, so_far: Value) -> Value:
                stored = builder.at_entry(row, *builder.matrix.at(row, position))
                return self._loops(builder, inner, point | stored, so_far)

            return over_stored

        @for_loop(0, builder.extents[loop], initial=initial)
        def over_all(index: Value, so_far: Value) -> Value:
            return self._loops(builder, inner, point | {loop: index}, so_far)

        return over_all

    def _step(
        self,
        builder: KernelBuilder,
        unknown: list[StoredEntry],
        stored: tuple[StoredEntry, ...],
        point: Point,
        old: Value,
    ) -> Value:
        """Returns the element after one iteration, with a branch for each `unknown` entry."""
        if not unknown:
            return builder.evaluate(self._updates[stored], point | {self.nest.accumulator: old})
        entry, *others = unknown
        if entry in point:
            return self._step(builder, others, (*stored, entry), point, old)
        matrix, row = builder.matrices[entry], point[entry.row]
        is_stored, position = matrix.find(row, point[entry.column])

        def with_entry() -> Value:
            _, value = matrix.at(row, position)
            return self._step(builder, others, (*stored, entry), point | {entry: value}, old)

        # Each side has a branch of its own, since the other's may divide by zero.
        new = cond(is_stored, with_entry, old)
        return cond(~is_stored, lambda: self._step(builder, others, stored, point, old), new)
