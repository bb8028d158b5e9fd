"""Ranks the columns by how many entries use them."""

import operator

from sparsewave.bundle.formats.survey import MOST_USES
from sparsewave.compiler.codegen.primitives.groups import BlockGroup, Grid
from sparsewave.compiler.codegen.primitives.integers import Integers
from sparsewave.compiler.codegen.primitives.ranges import Range
from sparsewave.compiler.codegen.routines.routine import routine
from sparsewave.compiler.ir.builder.values import Value, constant, minimum


@routine
def count_uses(grid: Grid, columns: Integers, uses: Integers, keys: Integers) -> None:
    """Counts into zeros, and gives each column a key that falls as its count rises."""
    with grid.threads(columns.size()) as at:
        uses.relaxed_update("addi", columns[at], constant(1, uses.element))
    with grid.helper("keys").threads(keys.size()) as column:
        keys[column] = MOST_USES - minimum(uses[column], MOST_USES)


@routine
def sum_uses(grid: Grid, keys: Integers, leading: Value, totals: Integers) -> None:
    """From sorted keys, gives the uses of the `leading` columns, and how many columns have any."""
    with grid.groups(BlockGroup, constant(1)) as block:

        @block.for_loop(Range.up_to(minimum(leading, keys.size())), initial=constant(0))
        def own(at: Value, so_far: Value) -> Value:
            return so_far + (MOST_USES - keys[at])

        total = block.reduce(own, operator.add, constant(0))
        with block.leader():
            totals[0], totals[1] = total, keys.first_at_least(constant(MOST_USES))
