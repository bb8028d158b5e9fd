"""The classic mappings that deal out stored positions, and add each term to its row atomically."""

import abc
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from sparsewave.compiler.codegen.evaluation import BoundComputation, Slot
from sparsewave.compiler.codegen.evaluation.monoids import Sum
from sparsewave.compiler.codegen.options import PositionSchedule
from sparsewave.compiler.codegen.primitives.groups import Grid
from sparsewave.compiler.codegen.primitives.keyed_sum import KeyedSum, Term
from sparsewave.compiler.codegen.primitives.offsets import Offsets
from sparsewave.compiler.codegen.primitives.ranges import Range, unravel
from sparsewave.compiler.codegen.traversals.traversal import ANY, Storage, Traversal
from sparsewave.compiler.dialect.checks import static_size
from sparsewave.compiler.dialect.compute import Compute
from sparsewave.compiler.dialect.positions import CsrCoordinates
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.control import cond
from sparsewave.compiler.ir.builder.values import Value, constant


@dataclass(frozen=True, kw_only=True)
class _PerPosition(Traversal):
    kinds = ("reduce",)

    @abc.abstractmethod
    def schedule(self, wave_size: int) -> PositionSchedule: ...

    def storage(self, op: Compute) -> Mapping[str, str]:
        return {"rows" if "rows" in op.named_storage else "offsets": ANY, "columns": ANY}

    def objections(self, op: Compute, wave_size: int) -> Iterator[str]:
        yield from super().objections(op, wave_size)
        [output, *others], totals = op.outputs, op.total_types
        if others or op.epilogue.exists or not Sum.matches(op):
            yield "adds atomically, and so takes only one sum, with no epilogue"
        if not types.is_float(output.element) or totals != [types.accumulator(output.element)]:
            yield "adds atomically, and so takes only f32 terms, or f64 terms for an f64 output"
        if output.handle.type.rank > 1 and not output.has_identity_layout():
            yield "flattens the output, and so needs that to have the identity layout"

    def emit(self, op: Compute, grid: Grid) -> None:
        as_keyed_sum(op).build(self.schedule(grid.wave_size), grid.name)


@dataclass(frozen=True, kw_only=True)
class ThreadPerPosition(_PerPosition):
    """A thread takes `chunk_size` terms. If `segmented`, it adds once for each run of one row."""

    name = "thread-per-position"
    uses_waves = False

    chunk_size: int = 1
    segmented: bool = False

    def objections(self, op: Compute, wave_size: int) -> Iterator[str]:
        yield from super().objections(op, wave_size)
        if self.chunk_size < 1:
            yield f"needs a chunk size of at least 1, not {self.chunk_size}"

    def schedule(self, wave_size: int) -> PositionSchedule:
        return PositionSchedule(
            block_size=self.block_size,
            wave_size=wave_size,
            thread_chunk_size=self.chunk_size,
            thread_reduction="segmented" if self.segmented else "atomic",
        )


class WavePerPosition(_PerPosition):
    """A lane takes a term, and the wave adds once for each run of one row."""

    name = "wave-per-position"

    def schedule(self, wave_size: int) -> PositionSchedule:
        return PositionSchedule(mapping="wave", block_size=self.block_size, wave_size=wave_size)


def as_keyed_sum(op: Compute) -> KeyedSum:
    """Returns a sum with a term for each position and feature, keyed by its flat output element."""
    computation, storage, [output] = BoundComputation(op), Storage(op), op.outputs
    stored = storage.get("values", storage["columns"]).size()
    rows, panels = output.size(), computation.panels
    is_flat, nothing = output.handle.type.rank == 1, op.total_types[0]

    def term_at(number: Value) -> Term:
        position, panel = (number, None) if is_flat else unravel(number, [stored, panels])

        def term(row: Value, column: Value) -> Term:
            lane = computation.scope(panel, clamps=True)
            slot = lane.at_slot(Slot(column, row=row), storage.at(position))
            return Term(row if panel is None else row * panels + panel, slot[op.term.yielded[0]][0])

        if "rows" in storage:
            return term(storage["rows"][position].to_index(), storage["columns"][position])
        offsets, columns = storage["offsets"], storage["columns"]
        if static_size(offsets) == 1:  # `csr_coordinates` refuses a matrix of no rows.
            return Term.nothing(nothing)

        def stored_term() -> Term:
            at = CsrCoordinates.build(offsets=offsets, columns=columns, position=position)
            return term(at.row, at.column)

        # The host knows only the arrays' length, which may include spare capacity.
        is_stored = Offsets(offsets).positions(constant(0), rows).holds(position)
        return cond(is_stored, stored_term, Term.nothing(nothing))

    if is_flat:
        return KeyedSum(Range.up_to(stored), term_at, output)
    return KeyedSum(Range.up_to(stored * panels), term_at, output.flattened())
