"""Carries operations through buffer deallocation, which refuses those of unknown effects.

The bindings cannot declare an operation's effects. But ours neither allocate nor free, so while the
pass runs, each is replaced by registered operations that use the same buffers and hold its regions:

    %result = sparsewave.op %buffer {     %yielded, %region = memref.alloca_scope {
    ^bb0(%argument):                        %argument, %entry = unrealized_conversion_cast
      ...                            ->     ...
      sparsewave.yield %value               memref.alloca_scope.return %value, %entry
    }                                     }
                                          %uses = unrealized_conversion_cast %buffer, %region
                                          %result, %_ = unrealized_conversion_cast %uses
"""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from sparsewave.compiler.dialect.operation import PREFIX
from sparsewave.compiler.dialect.regions import Yield
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.diagnostics import note, op_error
from sparsewave.compiler.ir.operations import (
    before,
    by_name,
    children,
    copy_attributes,
    create,
    find,
    known_integer,
    replace,
    walk,
)

DEALLOCATION = "ownership-based-buffer-deallocation"
SCRATCH = "sparsewave.scratch"
"""Marks the `memref.dealloc` of a compiler's temporary, which is erased before the pass runs."""

_CAST = "builtin.unrealized_conversion_cast"
_STANDS_FOR = "sparsewave.stands_for"
# A program with kernels needs these. The pass refuses them, or damages a launch's workgroup memory.
_GPU_OPERATIONS = frozenset(
    f"gpu.{name}"
    for name in ("barrier", "host_register", "host_unregister", "launch", "launch_func", "wait")
)
_MEMREFS = (ir.MemRefType, ir.UnrankedMemRefType)
_DEVICE_VIEW = "mgpuMemGetDeviceMemRef"


@contextmanager
def around_deallocation(root: ir.Operation) -> Iterator[None]:
    """Gives the operations under `root` their stand-ins for the length of the block."""
    views = [call for call in find(root, "func.call") if _is_device_view(call)]
    for view in views:
        _require_local(view)
    for op in find(root, "memref.dealloc"):
        if SCRATCH in op.attributes:  # The pass refuses a program that frees anything.
            op.erase()
    for op in (*views, *walk(root, _needs_stand_in)):
        if all(len(region.blocks) <= 1 for region in op.regions):
            _hide(op)
    _pin_results(root)
    yield
    for cast in find(root, _CAST):
        if _STANDS_FOR in cast.attributes:
            _restore(cast)


def _needs_stand_in(name: str) -> bool:
    return name in _GPU_OPERATIONS or (name.startswith(PREFIX) and name != Yield.name)


def _is_device_view(call: ir.Operation) -> bool:
    """Returns whether `call` gives a view of its argument. Deallocation would free its result."""
    return bool(call.attributes["callee"].value.startswith(_DEVICE_VIEW))


def _require_local(view: ir.Operation) -> None:
    """Refuses a device view that leaves its block, at whose end the buffer may be freed."""
    block = next(
        block
        for region in view.parent.regions
        for block in region.blocks
        if any(op.operation == view for op in block.operations)
    )
    *body, _ = block.operations
    local = {op for outer in body for op in walk(outer.operation)}
    pending = list(view.results)
    while pending:
        for user in (use.owner.operation for use in pending.pop().uses):
            if user not in local:
                raise op_error(
                    view,
                    "gives a device view that leaves its block, so its buffer cannot be freed "
                    "safely; take the view where it is used, or run --inline first",
                    note("it is used here", user.location),
                )
            holder = user.parent if user.name in ("scf.yield", "scf.condition") else user
            pending += [result for result in holder.results if isinstance(result.type, _MEMREFS)]


def _pin_results(root: ir.Operation) -> None:
    """Passes each buffer that a call or a region gives through a cast, if it may cross a branch.

    MLIR 19's pass rebuilds such operations, but keeps the liveness of the old results. It then
    frees a buffer that a later block still uses.
    """
    regions = (region for op in walk(root) for region in op.regions if len(region.blocks) > 1)
    for block in [block for region in regions for block in region.blocks]:
        for op, following in itertools.pairwise([op.operation for op in block.operations]):
            buffers = [result for result in op.results if isinstance(result.type, ir.MemRefType)]
            for buffer in buffers if len(op.regions) or op.name == "func.call" else ():
                with ir.InsertionPoint(following), op.location:
                    cast = create("memref.cast", [buffer], [buffer.type])
                buffer.replace_all_uses_with(cast.result)
                cast.operands[0] = buffer


def _hide(op: ir.Operation) -> None:
    with before(op):
        filled = [len(region.blocks) > 0 for region in op.regions]
        regions = [_hide_block(block) for region in op.regions for block in region.blocks]
        uses = _cast([*op.operands, *regions], [])
        # A cast's result is owned if its operands are, so the results get a cast of their own.
        results = _cast(uses.results, [result.type for result in op.results])
    results.attributes[_STANDS_FOR] = ir.StringAttr.get(op.name)
    results.attributes["attributes"] = ir.DictAttr.get(by_name(op.attributes))
    results.attributes["filled"] = ir.DenseBoolArrayAttr.get(filled)
    replace(op, list(results.results)[:-1])


def _hide_block(block: ir.Block) -> ir.Value:
    """Moves what `block` holds into a `memref.alloca_scope`, and returns that one's token."""
    *body, terminator = (op.operation for op in block.operations)
    types = [*(value.type for value in terminator.operands), ir.NoneType.get()]
    holder = create("memref.alloca_scope", results=types, regions=1)
    holder.attributes["terminator"] = ir.StringAttr.get(terminator.name)
    with ir.InsertionPoint(holder.regions[0].blocks.append()):
        *arguments, entry = _cast([], [argument.type for argument in block.arguments]).results
        _replace_uses(block.arguments, arguments)
        with terminator.location:
            end = create("memref.alloca_scope.return", [*terminator.operands, entry])
    copy_attributes(terminator.attributes, end)
    for op in body:
        op.move_before(end)
    return holder.results[len(types) - 1]


def _restore(results: ir.Operation) -> None:
    uses = results.operands[0].owner.operation
    filled = [at for at, is_filled in enumerate(results.attributes["filled"]) if is_filled]
    operands = list(uses.operands)
    holders = [operands.pop().owner.operation for _ in filled][::-1]
    with before(results):
        op = create(
            results.attributes[_STANDS_FOR].value,
            operands,
            [result.type for result in results.results][:-1],
            regions=len(results.attributes["filled"]),
        )
        copy_attributes(results.attributes["attributes"], op)
        for at, holder in zip(filled, holders, strict=True):
            _restore_block(holder, op.regions[at])
    _replace_uses(list(results.results)[:-1], op.results)
    for stand_in in (results, uses, *holders):
        stand_in.erase()


def _restore_block(holder: ir.Operation, region: ir.Region) -> None:
    *body, terminator = children(holder)
    entry = terminator.operands[len(terminator.operands) - 1].owner.operation
    arguments = list(entry.results)[:-1]
    block = region.blocks.append(*(argument.type for argument in arguments))
    _replace_uses(arguments, block.arguments)
    with ir.InsertionPoint(block), terminator.location:
        end = create(holder.attributes["terminator"].value, list(terminator.operands)[:-1])
    copy_attributes(terminator.attributes, end)
    for op in body:
        if op != entry and not _frees_nothing(op):
            op.move_before(end)


def _frees_nothing(op: ir.Operation) -> bool:
    """Returns whether `op` is an idle deallocation, which a `compute` may not hold."""
    if op.name != "bufferization.dealloc" or len(op.results):
        return False
    conditions = list(op.operands)[len(op.operands) // 2 :]
    return all(known_integer(condition) == 0 for condition in conditions)


def _cast(operands: Sequence[ir.Value], types: Sequence[ir.Type]) -> ir.Operation:
    """Builds a cast to values of `types`, and to a token by which it is found again."""
    return create(_CAST, operands, [*types, ir.NoneType.get()])


def _replace_uses(old: Sequence[ir.Value], new: Sequence[ir.Value]) -> None:
    for value, replacement in zip(old, new, strict=True):
        value.replace_all_uses_with(replacement)
