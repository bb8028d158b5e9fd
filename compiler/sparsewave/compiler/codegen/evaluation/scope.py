"""Evaluates a computation's regions for one lane, by copying their operations for each scalar."""

import copy
import operator
from collections import ChainMap
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from sparsewave.compiler.codegen.evaluation.dataflow import (
    OF_THE_ENTRY,
    Dataflow,
    Leaf,
    Source,
    is_arithmetic,
    is_zero,
)
from sparsewave.compiler.codegen.evaluation.panels import DenseOperand, Fragment, Panel, zipped
from sparsewave.compiler.codegen.primitives.lane_groups import LaneGroup
from sparsewave.compiler.dialect.compute import Contract
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder.control import Condition, both, cond, for_loop
from sparsewave.compiler.ir.builder.values import Value, fma, placeholder, select
from sparsewave.compiler.ir.operations import copy_with, known_integer

Loads = dict[Hashable, list[Value]]
"""Vectors as they come from memory, by their address in terms of leaves and panels."""


class Slot(NamedTuple):
    """A place in a format, which holds a stored entry or padding."""

    column: Value
    is_present: Condition = None
    row: Value | None = None
    """For a traversal whose lanes do not stay in one row."""


class Fetched(NamedTuple):
    """What has been loaded for a slot. A loop can carry it, and so start the loads a trip ahead."""

    value: Value | None
    """It is zero for padding, and None if the computation has no values."""
    entry: Value | None
    loads: Loads | None = None


class Scope:
    """The values that a lane knows at one point of a kernel. `scope[value]` evaluates another.

    Scopes nest as the kernel's loops do: the lane's, then a row's, then a slot's. Where a scope's
    row or entry does not exist, its loads give zeros and nothing that could fault is evaluated.
    """

    def __init__(
        self,
        flow: Dataflow,
        operands: Mapping[ir.Value, DenseOperand],
        extents: Mapping[ir.Value, Value],
        group: LaneGroup | None,
        values: dict[Source, Fragment],
        panels: dict[Source, Panel],
    ) -> None:
        """Makes a lane's outermost scope. `panels` has the axes that lie across the lane group."""
        self.flow, self.group, self.panels = flow, group, panels
        self.guard: Condition = None
        self._operands, self._extents = operands, extents
        self._values = ChainMap(values)
        self._loads: ChainMap[Hashable, list[Value]] = ChainMap()

    def bind(
        self, values: Mapping[Source, Fragment], panels: dict[Source, Panel] | None = None
    ) -> "Scope":
        """Returns a scope inside this one. A branch or a loop needs one for what it evaluates."""
        inner = copy.copy(self)
        inner._values, inner._loads = self._values.new_child({**values}), self._loads.new_child()
        inner.panels = self.panels if panels is None else panels
        return inner

    def at_row(self, row: Value, is_present: Condition = None) -> "Scope":
        inner = self.bind({Leaf.ROW: [row.to_index()]})
        inner.guard = is_present
        return inner

    def at_slot(self, slot: Slot, fetched: Fetched) -> "Scope":
        indices = {Leaf.ROW: slot.row, Leaf.COLUMN: slot.column, Leaf.ENTRY: fetched.entry}
        inner = self.bind({leaf: [at.to_index()] for leaf, at in indices.items() if at is not None})
        if fetched.value is not None:
            inner._values[Leaf.VALUE] = [fetched.value]
        inner._loads.update(fetched.loads or {})
        inner.guard = slot.is_present
        return inner

    def at_chunk(self, slots: Sequence[Slot], fetched: Sequence[Fetched]) -> list["Scope"]:
        """Returns a scope for each slot. Their contractions share one loop over the panels."""
        scopes = list(map(self.at_slot, slots, fetched))
        for contraction in self.spread_contractions():
            parts = self.partial_sums(contraction, slots, fetched)
            for scope, part in zip(scopes, parts, strict=True):
                scope._values[contraction.total.handle] = scope._group_sum(contraction, part)
        return scopes

    def hoisted(self) -> "Scope":
        """Evaluates the terms' loads and contractions that are the same for every entry."""
        self._prefetch(self.flow.terms)
        for contraction in self.flow.contractions(self.flow.terms):
            if contraction.is_outermost and self._can_evaluate(contraction.total.handle):
                self[contraction.total.handle]
        return self

    def contract(self) -> None:
        """Evaluates the terms' contractions, which are collective, ahead of a branch."""
        for contraction in self.flow.contractions(self.flow.terms):
            if contraction.is_outermost:
                self[contraction.total.handle]

    def fetch(
        self, slot: Slot, stored: Fetched, results: Iterable[ir.Value] | None = None
    ) -> Fetched:
        """Starts a slot's loads: all of the terms' that can start now, or those among `results`."""
        inner = self.at_slot(slot, stored)
        inner._start_loads(self.flow.under(self.flow.terms) if results is None else results)
        return stored._replace(loads=dict(inner._loads.maps[0]))

    def __getitem__(self, value: ir.Value) -> Fragment:
        pending = [value]
        while pending:  # Recursion would limit the length of a computation.
            if not self._is_pending(pending[-1]):
                pending.pop()
                continue
            op = self.flow.producers[pending[-1]]
            if missing := list(filter(self._is_pending, self._eager_inputs(op))):
                pending += missing[::-1]
            else:
                self._values.update(zip(op.results, self._evaluate(op), strict=True))
        source = self.flow.source(value)
        if source in self._values:
            return self._values[source]
        return self.panels[source].indices() if source in self.panels else [Value(value)]

    def leaf(self, leaf: Leaf) -> Value:
        return self._values[leaf][0]

    def operand_of(self, loaded: ir.Value) -> DenseOperand:
        """Returns the array from which a direct load takes that value."""
        return self._operands[self.flow.producers[loaded].operands[0]]

    def masked_factors(self, term: ir.Value) -> list[Fragment]:
        """Returns one or two fragments whose product is `term`, and which are zeros in padding."""
        return self._factors(term, [self.guard], OF_THE_ENTRY)

    def spread_contractions(self) -> list[Contract]:
        """Returns the outermost contractions that the group's lanes share out for each entry."""
        return [
            each
            for each in self.flow.contractions(self.flow.terms)
            if each.is_outermost and each.index in self.panels
            if self._is_pending(each.total.handle)
        ]

    def partial_sums(
        self, contraction: Contract, slots: Sequence[Slot], fetched: Sequence[Fetched]
    ) -> list[Value]:
        """Returns this lane's part of the contraction for each slot."""
        return self._partial_sums(
            contraction, lambda outer: list(map(outer.at_slot, slots, fetched))
        )

    def with_initial(self, contraction: Contract, total: Value) -> Fragment:
        initial = contraction.initial.handle
        return [total] if is_zero(initial) else [total + each for each in self[initial]]

    def _is_pending(self, value: ir.Value) -> bool:
        return value in self.flow.producers and value not in self._values

    def _can_evaluate(self, value: ir.Value) -> bool:
        return all(each in self._values or each in self.panels for each in self.flow.sources(value))

    def _eager_inputs(self, op: ir.Operation) -> list[ir.Value]:
        is_lazy = op.name == Contract.name or self._is_branch(op) or self.flow.is_direct_load(op)
        return [] if is_lazy else self.flow.inputs(op)

    def _is_branch(self, op: ir.Operation) -> bool:
        """Returns whether `op` is a uniform select that must read an output only if it is taken."""
        if op.name != "arith.select":
            return False
        condition, if_true, _ = map(self.flow.sources, self.flow.inputs(op))
        return not condition and not if_true.isdisjoint(self.flow.outputs)

    def _evaluate(self, op: ir.Operation) -> list[Fragment]:
        if op.name == Contract.name:
            return [self._contract(Contract(op))]
        if self.flow.is_direct_load(op) and (vectors := self._load(op)):
            return [[scalar for vector in vectors for scalar in vector.elements()]]
        if self._is_branch(op):
            return [self._branch(op)]
        inputs, masks = self.flow.inputs(op), [None] if is_arithmetic(op) else self._masks(op)

        def copied(scalars: Sequence[Value]) -> list[Value]:
            handles = dict(zip(inputs, (scalar.handle for scalar in scalars), strict=True))
            return list(map(Value, copy_with(op, handles).results))

        results = []
        for at, scalars in enumerate(zipped(*map(self.__getitem__, inputs))):
            mask = masks[at % len(masks)]
            zeros = [] if mask is None else [placeholder(result.type) for result in op.results]
            results.append(cond(mask, partial(copied, scalars), zeros))
        return list(map(list, zip(*results, strict=True)))

    def _panel_of(self, value: ir.Value) -> Panel | None:
        sources = self.flow.sources(value)
        return next((panel for axis, panel in self.panels.items() if axis in sources), None)

    def _masks(self, op: ir.Operation) -> list[Condition]:
        for axis in self.flow.sources(op.results[0]).intersection(self.panels):
            panel = self.panels[axis]
            masks = replace(panel, extent=self._extents.get(axis, panel.extent)).masks()
            return [both(self.guard, mask) for mask in masks]
        return [self.guard]

    def _branch(self, op: ir.Operation) -> Fragment:
        condition, if_true, if_false = self.flow.inputs(op)
        panel = self._panel_of(op.result)
        count = panel.tiling.features if panel else 1

        def evaluated(scope: Scope, value: ir.Value) -> Fragment:
            return (scope[value] * count)[:count]

        [holds], otherwise = self[condition], evaluated(self, if_false)
        return cond(holds, lambda: evaluated(self.bind({}), if_true), otherwise)

    def _prefetch(self, roots: Iterable[ir.Value]) -> None:
        self._start_loads(self.flow.under(roots))

    def _start_loads(self, results: Iterable[ir.Value]) -> None:
        for value in results:
            op = self.flow.producers[value]
            if self.flow.is_direct_load(op) and self._can_evaluate(value):
                self._load(op)

    def _load(self, op: ir.Operation) -> list[Value] | None:
        """Returns the vectors of a direct load, unless it has to go element by element."""
        memref, *indices = self.flow.inputs(op)
        panels = list(map(self._panel_of, indices))
        if any(panels[:-1]):
            return None
        key = (
            memref,
            *(
                panel
                or (self.flow.source(at) if (number := known_integer(at)) is None else str(number))
                for at, panel in zip(indices, panels, strict=True)
            ),
        )
        if key not in self._loads:
            operand, panel = self._operands[memref], panels[-1] if panels else None
            outer = [self[at][0] for at in (indices[:-1] if panel else indices)]
            self._loads[key] = (
                operand.load_panel(outer, panel, self.guard)
                if panel
                else [operand.load(outer, self.guard)]
            )
        return self._loads[key]

    def _factors(
        self, term: ir.Value, masks: Sequence[Condition], masked: Collection[Source]
    ) -> list[Fragment]:
        conditions = [mask for mask in masks if mask is not None]
        return [
            [select(mask, scalar, 0) for mask, scalar in zipped(conditions, self[factor])]
            if conditions and not self.flow.vanishes(factor, masked)
            else self[factor]
            for factor in self.flow.factors(term)
        ]

    def _contract(self, contraction: Contract) -> Fragment:
        if contraction.index in self.panels:
            [part] = self._partial_sums(contraction, lambda outer: [outer])
            return self._group_sum(contraction, part)
        [term], panel = contraction.body.yielded, self._panel_of(contraction.total.handle)
        count = panel.tiling.features if panel else 1
        initial = (self[contraction.initial.handle] * count)[:count]

        @for_loop(0, self._extents[contraction.index], initial=initial)
        def total(index: Value, so_far: Fragment) -> Fragment:
            factors = self.bind({contraction.index: [index]})._factors(term, [], ())
            return [multiply_add(rest, first) for first, *rest in zipped(so_far, *factors)]

        return total

    def _partial_sums(
        self, contraction: Contract, scopes_in: Callable[["Scope"], list["Scope"]]
    ) -> list[Value]:
        index, [term] = contraction.index, contraction.body.yielded
        first, extent = self.panels[index], self._extents[index]

        def add_panel(panel: Panel, so_far: Sequence[Value] | None) -> list[Value]:
            outer = self.bind({}, self.panels | {index: panel})
            outer._prefetch([term])
            scopes, totals = scopes_in(outer), []
            for scope in scopes:
                scope._prefetch([term])
            masks = replace(panel, extent=extent).masks()
            for at, scope in enumerate(scopes):
                total = so_far[at] if so_far else None
                for scalars in zipped(*scope._factors(term, masks, {index})):
                    total = multiply_add(scalars, total)
                totals += [] if total is None else [total]
            return totals

        totals, size = add_panel(first, None), first.tiling.panel
        if not first.tiling.deep:
            return totals

        @for_loop(size, extent, size, initial=totals)
        def deep_totals(start: Value, so_far: list[Value]) -> list[Value]:
            return add_panel(replace(first, first=first.first + start.to(first.first.type)), so_far)

        return deep_totals

    def _group_sum(self, contraction: Contract, part: Value) -> Fragment:
        assert self.group is not None
        return self.with_initial(contraction, self.group.reduce(part, operator.add))


def multiply_add(factors: Sequence[Value], addend: Value | None) -> Value:
    """Returns `addend` plus the product of one or two factors, rounded once."""
    first, *rest = factors
    if addend is None:
        return first * rest[0] if rest else first
    return fma(first, rest[0], addend) if rest else addend + first
