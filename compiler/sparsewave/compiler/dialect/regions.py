"""The one-block regions of an operation, and the `yield` that ends each."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from sparsewave.compiler.dialect.fields import Scalars
from sparsewave.compiler.dialect.operation import Operation, RegionField, declarations
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder.values import Value
from sparsewave.compiler.ir.diagnostics import note, op_error
from sparsewave.compiler.ir.operations import inline_block, walk

Signature = Callable[[Any], Sequence[ir.Type]]
"""Gives types that depend on the operation."""


class Yield(Operation):
    """Ends a region, and hands its values to the operation that holds the region."""

    name = "sparsewave.yield"
    syntax = "attr-dict [$values : types]"

    values = Scalars()

    def verify(self) -> None:
        parent = self.handle.parent
        declaration = declarations().get(parent.name)
        if declaration is None or not declaration.region_fields:
            raise self.error(
                f"must end the region of a sparsewave operation, but is in '{parent.name}'"
            )


@dataclass(frozen=True)
class Body:
    """The view of a region."""

    owner: Operation
    declaration: "Region"

    @property
    def region(self) -> ir.Region:
        return self.owner.handle.regions[self.owner.region_fields.index(self.declaration)]

    @property
    def exists(self) -> bool:
        return len(self.region.blocks) > 0

    @property
    def block(self) -> ir.Block:
        return self.region.blocks[0]

    @property
    def yielded(self) -> list[ir.Value]:
        operations = self.block.operations
        return list(operations[len(operations) - 1].operands)

    @contextmanager
    def define(self) -> Iterator[list[Value]]:
        """Builds the region of a new operation, given its arguments. An empty yield is implied."""
        block = self.region.blocks.append(*self.declaration.arguments(self.owner))
        with ir.InsertionPoint(block):
            yield [Value(argument) for argument in block.arguments]
        add_implied_yield(self.owner.handle)

    def inline(self, *arguments: Value) -> list[Value]:
        """Copies the region to the insertion point, and returns what it yields for `arguments`."""
        handles = inline_block(self.block, [argument.handle for argument in arguments])
        return [Value(handle) for handle in handles]


class Region(RegionField[Body]):
    """A region of one block. If `yields` is None, the operation checks what the block yields."""

    def __init__(
        self,
        arguments: Signature,
        yields: Signature | None = lambda _: [],
        is_optional: bool = False,
    ) -> None:
        self.arguments, self.yields, self.is_optional = arguments, yields, is_optional

    def read(self, operation: Operation) -> Body:
        return Body(operation, self)

    def verify(self, operation: Operation) -> None:
        blocks = list(self.read(operation).region.blocks)
        subject = "region" if operation.has_hidden_region else f"region '{self.name}'"
        if self.is_optional and not blocks:
            return
        if len(blocks) != 1:
            raise operation.error(f"{subject} must have one block, but has {len(blocks)}")
        ops = [op.operation for op in blocks[0].operations]
        for op in ops[:-1]:
            if op.name == Yield.name:
                raise op_error(op, "must be the last operation in its region")
        if not ops or ops[-1].name != Yield.name:
            raise operation.error(f"{subject} must end in '{Yield.name}'")
        _verify_types(operation, subject, "take", self.arguments(operation), blocks[0].arguments)
        if self.yields:
            _verify_types(operation, subject, "yield", self.yields(operation), ops[-1].operands)
        _verify_dominance(ops)


def add_implied_yield(op: ir.Operation) -> None:
    """Ends the first region of `op` with an empty yield, unless it ends in a yield already."""
    blocks = op.regions[0].blocks
    block = blocks[0] if len(blocks) else blocks.append()
    if [inner.operation.name for inner in block.operations][-1:] != [Yield.name]:
        # MLIR refuses to append after another terminator, which the verifier then reports.
        with ir.InsertionPoint(block), op.location, suppress(IndexError):
            Yield.build(values=[])


def verify_no_stores(body: Body) -> None:
    """Refuses operations with no result, since a traversal evaluates only what the results need."""
    for op in list(body.block.operations)[:-1] if body.exists else ():
        if not len(op.results):
            raise op_error(op.operation, "has no result, so it cannot be part of a computation")


def _verify_types(
    operation: Operation,
    subject: str,
    verb: str,
    expected: Sequence[ir.Type],
    values: Sequence[ir.Value],
) -> None:
    found = [value.type for value in values]
    if found != list(expected):
        wanted, got = (", ".join(map(str, types)) for types in (expected, found))
        raise operation.error(f"{subject} must {verb} ({wanted}), but {verb}s ({got})")


def _verify_dominance(ops: Sequence[ir.Operation]) -> None:
    """Refuses a use before its definition, which MLIR allows inside an unregistered operation."""
    undefined = {result: op for op in ops for result in op.results}
    for op in ops:
        if not undefined:
            return
        for user in walk(op):
            for at, operand in enumerate(user.operands):
                if operand in undefined:
                    defined = note("operand defined here", undefined[operand].location)
                    raise op_error(user, f"operand #{at} does not dominate this use", defined)
        for result in op.results:
            del undefined[result]
