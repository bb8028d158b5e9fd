"""Registers the host buffers that bufferization makes for kernels.

A program registers its own buffers, but has no name for a copy that the compiler adds.
"""

from collections.abc import Iterator

from sparsewave.compiler.dialect.operation import PREFIX
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.operations import before, create, find
from sparsewave.compiler.transforms.calls import Calls
from sparsewave.compiler.transforms.rewriting import ancestors

_BUFFERS = ("memref.alloc", "memref.get_global")
_REGISTER = "gpu.host_register"
_WRITTEN_BY_USER = "sparsewave.written_by_user"


def mark_existing_buffers(module: ir.Operation) -> None:
    for op in find(module, *_BUFFERS):
        op.attributes[_WRITTEN_BY_USER] = ir.UnitAttr.get()


def register_new_buffers(module: ir.Operation) -> None:
    """Registers the buffers made since `mark_existing_buffers` that may reach a kernel."""
    calls = Calls(module)
    for op in find(module, *_BUFFERS):
        if _WRITTEN_BY_USER in op.attributes:
            del op.attributes[_WRITTEN_BY_USER]
            continue
        users = _eventual_users(op.result, calls)
        if all(user.name != _REGISTER for user in users) and any(map(_is_in_kernel, users)):
            _register(op)


def _is_in_kernel(op: ir.Operation) -> bool:
    return any(each.name.startswith(PREFIX) for each in (op, *ancestors(op)))


def _register(buffer: ir.Operation) -> None:
    with before(buffer):
        twin = buffer.clone().operation  # The bindings insert only before an operation.
        type = ir.UnrankedMemRefType.get(twin.result.type.element_type, None)
        unranked = create("memref.cast", [twin.result], [type]).result
        create(_REGISTER, [unranked])
    for user in [use.owner.operation for use in buffer.result.uses]:
        if user.name == "memref.dealloc":
            with before(user):
                create("gpu.host_unregister", [unranked])
    buffer.result.replace_all_uses_with(twin.result)
    buffer.erase()


def _eventual_users(buffer: ir.Value, calls: Calls) -> list[ir.Operation]:
    """Returns the operations that may get `buffer`, or a view of it."""
    users, seen, pending = [], {buffer}, [buffer]
    while pending:
        for use in pending.pop().uses:
            op = use.owner.operation
            users.append(op)
            for value in _onward(op, use.operand_number, calls):
                is_memref = isinstance(value.type, ir.MemRefType | ir.UnrankedMemRefType)
                if is_memref and value not in seen:
                    seen.add(value)
                    pending.append(value)
    return users


def _onward(op: ir.Operation, number: int, calls: Calls) -> Iterator[ir.Value]:
    """Yields the values that the operand `number` of `op` may become."""
    if op.name == "func.call":
        yield from calls.parameters(op)[number : number + 1]
    elif op.name == "func.return":
        yield from (call.results[number] for call in calls.to(op.parent))
    else:
        holder = op.parent if op.name in ("scf.yield", "scf.condition") else op
        blocks = [block for region in holder.regions for block in region.blocks]
        yield from holder.results
        yield from (argument for block in (*blocks, *op.successors) for argument in block.arguments)
