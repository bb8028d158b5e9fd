"""A computation as a traversal sees it: scopes to evaluate it in, a reduction, and its stores."""

from dataclasses import replace
from functools import reduce

from sparsewave.bundle.formats.tiling import Tiling
from sparsewave.compiler.codegen.evaluation.dataflow import Dataflow, Leaf, Source
from sparsewave.compiler.codegen.evaluation.monoids import Reduction, State
from sparsewave.compiler.codegen.evaluation.panels import Fragment, Panel
from sparsewave.compiler.codegen.evaluation.scope import Scope
from sparsewave.compiler.codegen.evaluation.strided import dense_operand
from sparsewave.compiler.codegen.primitives.lane_groups import LaneGroup
from sparsewave.compiler.codegen.primitives.ranges import divide
from sparsewave.compiler.dialect.compute import Compute, Contract
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import Condition, when
from sparsewave.compiler.ir.builder.values import Value, ceil_div, constant, maximum

_ONE_LANE = Tiling(lanes=1, vector=1, vectors=1, chunk=1, block_size=1)


class BoundComputation:
    """A `sparsewave.compute` under one tiling. Make it on the host side of the launch.

    A traversal takes `scope()` for each lane, narrows that to a row and then to slots, folds those
    with `reduction`, and hands each row's state to `store_row`. A map ends in `store_entry`.
    """

    def __init__(self, op: Compute, tiling: Tiling = _ONE_LANE, is_tuned: bool = False) -> None:
        self._heads_per_group, tiling = tiling.heads_per_group, tiling.for_heads(1)
        self.op, self.tiling, self.flow = op, tiling, Dataflow(op)
        flow, first = self.flow, op.outputs[0]
        loaded = (load.operands[0] for load in flow.producers.values() if flow.is_direct_load(load))
        memrefs = dict.fromkeys([*loaded, *flow.outputs])
        self._operands = {memref: dense_operand(Array(memref), is_tuned) for memref in memrefs}
        self._extents = {each.index: each.extent() for each in Contract.find_in(op.handle)}

        self._widths = [self._operands[o.handle].width for o in op.outputs if op.has_features(o)]
        self.has_features = bool(self._widths)
        self.width = reduce(maximum, self._widths) if self._widths else constant(1)
        self._spread = (
            spread_axes(flow, self.has_features) if tiling.lanes * tiling.vector > 1 else []
        )
        self.shuffles = bool(self._spread) and tiling.lanes > 1
        """Whether evaluating a term is collective, so that a wave's lanes must do it together."""
        self._has_one_panel = not self.has_features or (bool(self._spread) and not tiling.deep)
        self._panels_of_head = ceil_div(self.width, tiling.panel)
        if len(op.outputs) > len(self._widths):  # Those without features are written in any case.
            self._panels_of_head = maximum(self._panels_of_head, 1)
        self.panels = constant(1) if self._has_one_panel else self._panels_of_head
        """How often the traversal repeats: once for each panel of each group's heads."""
        if op.heads:
            self.panels *= first.size(1) // self._heads_per_group

        is_wide = (self.has_features and Leaf.FEATURE in flow.sources(term) for term in flow.terms)
        self.reduction = Reduction.of(op, [tiling.features if wide else 1 for wide in is_wide])

    @staticmethod
    def reads(op: Compute, leaf: Leaf) -> bool:
        """Returns whether the term's region uses that argument."""
        return any(True for _ in op.term.block.arguments[list(Leaf).index(leaf)].uses)

    def scope(
        self, panel: Value | None = None, group: LaneGroup | None = None, clamps: bool = False
    ) -> Scope:
        """Returns the scope of a lane that works on that one of `panels`.

        Under `clamps`, lanes past the last feature load it again, where that can do no harm.
        """
        head, panel = self._head_and_panel(constant(0) if panel is None else panel)
        if group is not None and self._heads_per_group > 1:
            lanes = self.tiling.lanes
            head = head * self._heads_per_group + (group.lane // lanes).to(head.type)
            group = group._replace(tiling=self.tiling, lane=group.lane % lanes)
        in_panel = (
            panel.like(0) if group is None else group.lane.to(panel.type) * self.tiling.vector
        )
        first = Panel(self.tiling, in_panel, self.width)
        values: dict[Source, Fragment] = {Leaf.HEAD: [head.to_index()]}
        panels: dict[Source, Panel] = dict.fromkeys(self._spread, first)
        if not self.has_features:
            values[Leaf.FEATURE] = [constant(0)]
        elif self._has_one_panel:  # Features and contractions then share their loads.
            panels[Leaf.FEATURE] = first
        else:
            start, clamps = panel * self.tiling.panel, clamps and len(self.op.outputs) == 1
            panels[Leaf.FEATURE] = Panel(self.tiling, start + in_panel, self.width, clamps)
        operands = dict(self._operands)
        for memref in self._operands if self.op.heads else ():
            if memref not in self.flow.outputs:  # Their offsets would hold registers until the end.
                operands[memref] = operands[memref].at_head(*values[Leaf.HEAD])
        return Scope(self.flow, operands, self._extents, group, values, panels)

    def store_row(self, row: Scope, state: State) -> None:
        """Puts a row's whole state through the epilogue, and stores the results."""
        epilogue, totals = self.op.epilogue, self.reduction.totals(state)
        with when(row.guard):
            if epilogue.exists:
                arguments, results = list(epilogue.block.arguments)[3:], epilogue.yielded
            else:
                results = arguments = self.flow.outputs
                totals = totals[len(totals) - len(results) :]
            self._store(row.bind(dict(zip(arguments, totals, strict=True))), Leaf.ROW, results)

    def store_entry(self, slot: Scope, is_own: bool = False) -> None:
        """Stores a map's results. Unless the slot `is_own`, the whole lane group has it."""
        results = self.flow.terms
        if not is_own:
            slot.contract()
        with when(slot.guard):
            self._store(slot.bind({}), Leaf.ENTRY, results, is_own)

    def _store(
        self, scope: Scope, first: Leaf, results: list[ir.Value], is_own: bool = False
    ) -> None:
        scope.guard = None
        indices = [scope.leaf(leaf) for leaf in (first, Leaf.HEAD)[: 1 + self.op.heads]]
        for output, result in zip(self.op.outputs, results, strict=True):
            operand = self._operands[output.handle].at_head(scope.leaf(Leaf.HEAD))
            if self.op.has_features(output):
                # Without clamps, an output is read at the very addresses at which it is written.
                panel = scope.panels[Leaf.FEATURE]
                panel = (
                    replace(panel, clamps=False)
                    if panel.clamps and self.tiling.panel > 1
                    else panel
                )
                with when(panel.accesses(operand.width, is_load=False)[0].exists):
                    inner = scope.bind({}, scope.panels | {Leaf.FEATURE: panel})
                    operand.store_panel(indices, panel, inner[result])
                continue
            with when(None if is_own else self._is_first_lane(scope)):
                operand.store(indices, scope.bind({})[result][0])

    def _is_first_lane(self, scope: Scope) -> Condition:
        if panel := scope.panels.get(Leaf.FEATURE):
            return panel.first == 0
        return scope.group.lane == 0 if scope.group and self.tiling.lanes > 1 else None

    def _head_and_panel(self, number: Value) -> tuple[Value, Value]:
        if not self.op.heads:
            return number.like(0), number
        if self._has_one_panel:
            return number, number.like(0)
        return divide(number, self._panels_of_head.to(number.type))


def spread_axes(flow: Dataflow, has_features: bool) -> list[Source]:
    """Returns the indices of the terms' contractions whose axes can lie across the lanes.

    Such an axis is the last in all of its loads, and no other is across the lanes in its sum.
    """
    taken: list[Source] = [Leaf.FEATURE] * has_features
    for contraction in reversed(flow.contractions(flow.terms)):
        is_last = all(
            use.owner.operation.name != "memref.load"
            or use.operand_number == len(use.owner.operation.operands) - 1
            for use in contraction.index.uses
        )
        if is_last and flow.sources(contraction.total.handle).isdisjoint(taken):
            taken.append(contraction.index)
    return taken[has_features:]
