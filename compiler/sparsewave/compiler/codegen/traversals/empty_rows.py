"""A traversal of the rows that have no entries, for a format that leaves those out."""

from collections.abc import Mapping
from dataclasses import dataclass

from sparsewave.compiler.codegen.evaluation import BoundComputation
from sparsewave.compiler.codegen.primitives.groups import Grid
from sparsewave.compiler.codegen.traversals.traversal import INDEX, Storage, Traversal
from sparsewave.compiler.dialect.compute import Compute
from sparsewave.compiler.ir.builder.control import loop, when
from sparsewave.compiler.ir.builder.values import minimum

_MOST_THREADS = 1 << 24


@dataclass(frozen=True, kw_only=True)
class EmptyRows(Traversal):
    """Stores the results of the empty rows, and leaves the other rows to another kernel."""

    name = "empty-rows"
    kinds = ("reduce", "softmax")
    uses_waves = False

    def storage(self, op: Compute) -> Mapping[str, str]:
        return {"offsets": INDEX}

    def emit(self, op: Compute, grid: Grid) -> None:
        computation, offsets = BoundComputation(op), Storage(op)["offsets"]
        panels = computation.panels
        items = (offsets.size() - 1) * panels
        with grid.threads(minimum(items, _MOST_THREADS)) as first:
            with loop(first, items, _MOST_THREADS) as item:
                row = item // panels
                with when(offsets[row] == offsets[row + 1]):
                    scope = computation.scope(item % panels).at_row(row)
                    computation.store_row(scope, computation.reduction.identity())
