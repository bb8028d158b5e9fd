"""How one lane group walks its share of a row of plain CSR."""

from functools import partial
from typing import NamedTuple

from sparsewave.compiler.codegen.evaluation import BoundComputation, Scope, Slot, State
from sparsewave.compiler.codegen.traversals.traversal import Storage
from sparsewave.compiler.ir.builder.control import cond, while_loop
from sparsewave.compiler.ir.builder.values import Value, maximum, placeholder


class _Progress(NamedTuple):
    first: Value
    """The position of the group's next entry."""
    left: Value
    """The positions from there to the end."""
    columns: list[Value]
    state: State


def walk_row(
    computation: BoundComputation, row: Scope, first: Value, left: Value, stride: Value
) -> State:
    """Folds every `stride`-th of the `left` entries from `first` on, or under a map stores them.

    A chunk's columns are loaded a trip ahead, so that each trip waits for memory once.
    """
    storage = Storage(computation.op)
    reduction = computation.reduction
    size = computation.tiling.chunk
    is_map, columns, spare = computation.op.kind == "map", storage["columns"], left.like(0)
    if computation.shuffles and row.group:  # All of the wave must then make the same trips.
        spare = left - row.group.thread.wave.reduce(left, maximum)

    def places(first: Value, left: Value) -> list[tuple[Value, Value]]:
        return [
            (first + (stride * at).to(first.type, signed=False), left > stride * at)
            for at in range(size)
        ]

    def columns_from(first: Value, left: Value) -> list[Value]:
        load, nothing = columns.load, placeholder(columns.element)
        return [cond(exists, partial(load, at), nothing) for at, exists in places(first, left)]

    start = _Progress(
        first, left, columns_from(first, left), [] if is_map else reduction.identity()
    )

    @while_loop(lambda progress: progress.left > spare, initial=start)
    def walked(progress: _Progress) -> _Progress:
        here, step, state = places(progress.first, progress.left), stride * size, progress.state
        slots = [
            Slot(column, exists) for column, (_, exists) in zip(progress.columns, here, strict=True)
        ]
        fetched = list(map(row.fetch, slots, (storage.at(*place) for place in here)))
        first = progress.first + step.to(progress.first.type, signed=False)
        left = progress.left - step
        upcoming, scopes = columns_from(first, left), row.at_chunk(slots, fetched)
        for scope in scopes if is_map else ():
            computation.store_entry(scope)
        return _Progress(first, left, upcoming, state if is_map else reduction.fold(state, scopes))

    return walked.state
