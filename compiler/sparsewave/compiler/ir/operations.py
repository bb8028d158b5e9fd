"""Creating, finding and replacing operations, in the way that both toolchains support."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from sparsewave.compiler.ir.bindings import ir


def create(
    name: str,
    operands: Sequence[ir.Value] = (),
    results: Sequence[ir.Type] = (),
    regions: int = 0,
    **attributes: ir.Attribute,
) -> ir.Operation:
    """Creates an operation at the current insertion point and location."""
    return ir.Operation.create(
        name, list(results), list(operands), attributes, regions=regions
    ).operation


def integer_attribute(value: int, bits: int = 64) -> ir.Attribute:
    return ir.IntegerAttr.get(ir.IntegerType.get_signless(bits), value)


def by_name(attributes: ir.OpAttributeMap | ir.DictAttr) -> dict[str, ir.Attribute]:
    named = (attributes[at] for at in range(len(attributes)))
    return {attribute.name: attribute.attr for attribute in named}


def copy_attributes(attributes: ir.OpAttributeMap | ir.DictAttr, op: ir.Operation) -> None:
    for name, attribute in by_name(attributes).items():
        op.attributes[name] = attribute


def walk(root: ir.Operation, keep: Callable[[str], bool] = bool) -> list[ir.Operation]:
    """Returns the operations in and under `root` whose names `keep` accepts, innermost first."""
    found = []

    def visit(op: ir.Operation) -> ir.WalkResult:
        if keep(op.name):
            found.append(op)
        return ir.WalkResult.ADVANCE

    root.operation.walk(visit)
    return found


def find(root: ir.Operation, *names: str) -> list[ir.Operation]:
    """Returns the operations of those names in and under `root`, innermost first."""
    return walk(root, names.__contains__)


def children(op: ir.Operation) -> list[ir.Operation]:
    """Returns the operations directly in the regions of `op`."""
    blocks = (block for region in op.regions for block in region.blocks)
    return [child.operation for block in blocks for child in block.operations]


def dominators_first(region: ir.Region) -> list[ir.Block]:
    """Returns the reachable blocks in reverse postorder."""

    def successors(block: ir.Block) -> list[ir.Block]:
        return list(block.operations[len(block.operations) - 1].operation.successors)

    entries = list(region.blocks)[:1]
    finished, seen, path = [], set(entries), [(entry, successors(entry)) for entry in entries]
    while path:
        block, pending = path[-1]
        if not pending:
            finished.append(path.pop()[0])
        elif (block := pending.pop()) not in seen:
            seen.add(block)
            path.append((block, successors(block)))
    return finished[::-1]


def producer(value: ir.Value) -> ir.Operation | None:
    """Returns the operation whose result `value` is; None for a block's argument."""
    owner = value.owner
    return None if isinstance(owner, ir.Block) else owner.operation


def known_integer(value: ir.Value) -> int | None:
    """Returns the number in `value`, if it is an integer constant."""
    op = producer(value)
    if op is None or op.name not in ("arith.constant", "index.constant"):
        return None
    attribute = op.attributes["value"]
    return int(attribute.value) if isinstance(attribute, ir.IntegerAttr) else None


@contextmanager
def before(op: ir.Operation) -> Iterator[None]:
    """Builds just ahead of `op`, with its location."""
    with ir.InsertionPoint(op), op.location:
        yield


def replace(op: ir.Operation, values: Sequence[ir.Value] = ()) -> None:
    """Erases `op`, and gives its users `values` instead."""
    for result, value in zip(op.results, values, strict=True):
        result.replace_all_uses_with(value)
    op.erase()


def captured_by(root: ir.Operation) -> dict[ir.Value, list[tuple[ir.Operation, int]]]:
    """Returns the values from outside that the regions of `root` use, and where they use them."""
    inner: set[ir.Value] = set()
    uses: dict[ir.Value, list[tuple[ir.Operation, int]]] = {}

    def visit(parent: ir.Operation) -> None:
        for block in (block for region in parent.regions for block in region.blocks):
            inner.update(block.arguments)
            for op in block.operations:
                inner.update(op.results)
                for at, operand in enumerate(op.operands):
                    if operand not in inner:
                        uses.setdefault(operand, []).append((op, at))
                visit(op)

    visit(root)
    return {value: places for value, places in uses.items() if value not in inner}


def copy_with(op: ir.Operation, replacements: Mapping[ir.Value, ir.Value]) -> ir.Operation:
    """Copies `op` to the insertion point, with `replacements` for the values that it uses."""
    copy = op.operation.clone().operation
    for user in walk(copy) if len(copy.regions) else [copy]:
        for at, operand in enumerate(user.operands):
            if operand in replacements:
                user.operands[at] = replacements[operand]
    return copy


def inline_block(block: ir.Block, arguments: Sequence[ir.Value]) -> list[ir.Value]:
    """Copies `block` to the insertion point, with `arguments` for its own.

    The terminator is left out, and the copies of its operands are returned.
    """
    copies = dict(zip(block.arguments, arguments, strict=True))
    *body, terminator = block.operations
    for op in body:
        copies.update(zip(op.results, copy_with(op, copies).results, strict=True))
    return [copies.get(operand, operand) for operand in terminator.operands]
