"""Rows that are split among waves or blocks, in every format that splits them.

Each part of such a row stores its partial result and adds one to the row's arrival counter. The
last to arrive combines them in a fixed order, and resets the counter. So no block waits for
another, and a launch gives the same bits every time.

| Array | One element for each | Holds |
| --- | --- | --- |
| `split_rows` | part, twice | The first part of its row, and how many parts that row has |
| `partials` | word of a part's result | Workspace: the partial results |
| `counters` | part | Workspace: at a row's first part, how many of its parts have arrived |

The units of work that are parts come first in a format, so a unit's number is also its part's.
"""

from sparsewave.bundle.computation import Computation
from sparsewave.bundle.operand import Operand

PART_FIELDS = 2


def workspace(computation: Computation) -> tuple[Operand, ...]:
    return Operand("partials", computation.word), Operand("counters", "i32")


def operands(computation: Computation, index: str) -> tuple[Operand, ...]:
    return Operand("split_rows", index), *workspace(computation)
