"""Sums and converts values. Sorted entries that have the same row and column form a *run*."""

from sparsewave.compiler.codegen.primitives.groups import Grid
from sparsewave.compiler.codegen.primitives.integers import Integers, count_of
from sparsewave.compiler.codegen.routines.routine import routine
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import for_loop, when
from sparsewave.compiler.ir.builder.values import Value, constant, minimum


@routine
def mark_runs(grid: Grid, rows: Integers, columns: Integers, counts: Integers) -> None:
    """Counts 1 for each entry that ends a run."""
    with grid.threads(rows.size()) as at:
        after = minimum(at + 1, rows.size() - 1)
        is_last = (after == at) | (rows[at] != rows[after]) | (columns[at] != columns[after])
        counts.set_count(at, count_of(is_last))


@routine
def sum_runs(
    grid: Grid,
    given: Array,
    order: Integers,
    runs: Integers,
    entry_runs: Integers,
    values: Array,
    losses: Integers,
) -> None:
    """Adds up each value's run, in f64 and in the order given, and rounds once.

    If `losses` has an element, it is set when a sum overflows or a nonzero one becomes zero.
    """
    exact = types.named("f64")
    with grid.threads(values.size()) as at:
        run = entry_runs.or_identity(at)

        @for_loop(runs.or_identity(run), runs.or_identity(run + 1), initial=constant(-0.0, exact))
        def total(position: Value, so_far: Value) -> Value:
            return so_far + _converted(given[order.or_identity(position)], exact)

        values[at] = value = _converted(total, values.element)
        stored = value.to(types.accumulator(value.type))
        is_lost = (stored - stored != 0) | ((stored == 0) & (total != 0))
        with when(is_lost & (losses.size() > 0)):
            losses[0] = 1


@routine
def convert(grid: Grid, source: Array, converted: Array) -> None:
    with grid.threads(source.size()) as at:
        converted[at] = _converted(source[at], converted.element)


def _converted(number: Value, element: ir.Type) -> Value:
    """Not every back end converts between f64 and bf16 in one step."""
    if types.named("bf16") in (number.type, element):
        number = number.to(types.named("f32"))
    return number.to(element)
