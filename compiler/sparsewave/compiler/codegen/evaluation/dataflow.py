"""Works out what each value in a computation's regions depends on."""

import enum
from collections.abc import Collection, Iterable
from typing import TypeAlias

from sparsewave.compiler.dialect.compute import Compute, Contract
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.operations import captured_by, known_integer, producer


class Leaf(enum.Enum):
    """An argument of the regions, in the order of the term's. The epilogue shares some."""

    ROW = enum.auto()
    COLUMN = enum.auto()
    ENTRY = enum.auto()
    HEAD = enum.auto()
    FEATURE = enum.auto()
    VALUE = enum.auto()


Source: TypeAlias = Leaf | ir.Value
"""A leaf, a total, a contraction's index, or an output whose old elements are read."""

OF_THE_ENTRY = frozenset({Leaf.COLUMN, Leaf.ENTRY, Leaf.VALUE})

_DIVISIONS = ("divsi", "divui", "remsi", "remui", "ceildivsi", "ceildivui", "floordivsi")
_KEEPS_ZEROS = {
    f"arith.{name}"
    for name in ("extf", "truncf", "negf", "sitofp", "uitofp", "extsi", "extui", "trunci")
} | {f"arith.{name}{kind}" for name in ("add", "sub", "mul") for kind in "fi"}


class Dataflow:
    """The dependences among the operations that stand in a computation or in its contractions."""

    def __init__(self, op: Compute) -> None:
        self.terms = op.term.yielded
        self.outputs = [output.handle for output in op.outputs]
        self.leaves: dict[ir.Value, Leaf] = dict(zip(op.term.block.arguments, Leaf, strict=False))
        self.producers: dict[ir.Value, ir.Operation] = {}
        """In program order, with a contraction after its body."""
        self._inputs: dict[ir.Operation, list[ir.Value]] = {}
        blocks, totals = [op.term.block], []
        if op.epilogue.exists:
            row, head, feature, *totals = op.epilogue.block.arguments
            self.leaves |= {row: Leaf.ROW, head: Leaf.HEAD, feature: Leaf.FEATURE}
            blocks.append(op.epilogue.block)
        self._sources: dict[ir.Value, frozenset[Source]] = {
            value: frozenset({self.source(value)})
            for value in (*self.leaves, *totals, *self.outputs)
        }
        for block in blocks:
            self._visit(block)

    def source(self, value: ir.Value) -> Source:
        return self.leaves.get(value, value)

    def sources(self, value: ir.Value) -> frozenset[Source]:
        """Returns what `value` depends on, which is nothing if it is the same in every thread."""
        return self._sources.get(value, frozenset())

    def inputs(self, op: ir.Operation) -> list[ir.Value]:
        """Returns the operands of `op`, and what its regions use or, in a contraction, yield."""
        return self._inputs[op]

    def under(self, roots: Iterable[ir.Value], stop: Collection[ir.Value] = ()) -> list[ir.Value]:
        """Returns the results that `roots` are computed from, in order, down to those in `stop`."""
        needed, found = set(roots), []
        for value, op in reversed(self.producers.items()):
            if value in needed and value not in stop:
                found.append(value)
                needed.update(self.inputs(op))
        return found[::-1]

    def contractions(self, roots: Iterable[ir.Value]) -> list[Contract]:
        """Returns the contractions under `roots`, innermost first."""
        ops = map(self.producers.__getitem__, self.under(roots))
        return [Contract(op) for op in ops if op.name == Contract.name]

    def is_direct_load(self, op: ir.Operation) -> bool:
        """Returns whether `op` is a load whose address needs no other result of the regions."""
        return op.name == "memref.load" and all(
            value not in self.producers or known_integer(value) is not None
            for value in self.inputs(op)
        )

    def is_speculatable(self, roots: Iterable[ir.Value]) -> bool:
        """Returns whether `roots` may be evaluated for any row, column and entry that exist."""
        return all(
            is_arithmetic(op) or op.name == Contract.name or self.is_direct_load(op)
            for op in map(self.producers.__getitem__, self.under(roots))
        )

    def vanishes(self, root: ir.Value, masked: Collection[Source]) -> bool:
        """Returns whether `root` is zero where all loads that depend on `masked` give zeros."""
        zeros = {v for v, leaf in self.leaves.items() if leaf is Leaf.VALUE and leaf in masked}
        for value in self.under([root]):
            op = self.producers[value]
            is_masked = op.name == "memref.load" and not self.sources(value).isdisjoint(masked)
            if is_masked or (op.name in _KEEPS_ZEROS and zeros.issuperset(self.inputs(op))):
                zeros.add(value)
        return root in zeros

    def factors(self, value: ir.Value) -> list[ir.Value]:
        """Returns the two factors of a float product, or else `value` alone."""
        op = self.producers.get(value)
        return self.inputs(op) if op is not None and op.name == "arith.mulf" else [value]

    def _visit(self, block: ir.Block) -> None:
        for op in [each.operation for each in block.operations][:-1]:
            inputs, bound = list(op.operands), set()
            if op.name == Contract.name:
                contraction = Contract(op)
                self._sources[contraction.index] = frozenset(bound := {contraction.index})
                self._visit(contraction.body.block)
                inputs += contraction.body.yielded
            elif len(op.regions):
                inputs += captured_by(op)
            self._inputs[op] = inputs
            sources = frozenset[Source]().union(*map(self.sources, inputs)) - bound
            for result in op.results:
                self.producers[result], self._sources[result] = op, sources


def is_arithmetic(op: ir.Operation) -> bool:
    """Returns whether `op` is harmless on any operands, unlike a load or an integer division."""
    dialect, _, name = op.name.partition(".")
    return dialect in ("arith", "math") and name not in _DIVISIONS


def is_zero(value: ir.Value) -> bool:
    op = producer(value)
    return op is not None and op.name == "arith.constant" and op.attributes["value"].value == 0
