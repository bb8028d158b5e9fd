"""Outlined kernels, their launches, and where their memory comes from and goes."""

from collections.abc import Iterator, Sequence

from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.operations import before, children, create, find, producer, replace

# Where gpu.launch_func's groups of operands stand.
_GRID, _BLOCK, _ARGUMENTS = slice(1, 4), slice(4, 7), 11

_VIEWS = frozenset(
    {"memref.cast", "memref.reinterpret_cast", "llvm.getelementptr", "llvm.addrspacecast"}
)
_LOADS = frozenset({"memref.load", "vector.load", "llvm.load"})


class HostLaunch:
    """A `gpu.launch_func`."""

    def __init__(self, op: ir.Operation) -> None:
        self.op = op
        operands = iter(op.operands)
        sizes = op.attributes["operandSegmentSizes"]
        self._groups = [[next(operands) for _ in range(size)] for size in sizes]

    @property
    def callee(self) -> tuple[str, str]:
        """Returns the names of the kernel's module, and of the kernel."""
        module, kernel = ir.SymbolRefAttr(self.op.attributes["kernel"]).value
        return module, kernel

    @property
    def grid(self) -> list[ir.Value]:
        return [size for (size,) in self._groups[_GRID]]

    @property
    def block(self) -> list[ir.Value]:
        return [size for (size,) in self._groups[_BLOCK]]

    @property
    def arguments(self) -> list[ir.Value]:
        return self._groups[_ARGUMENTS]

    def pass_instead(self, arguments: Sequence[ir.Value]) -> None:
        self._groups[_ARGUMENTS] = list(arguments)
        old = self.op
        attributes = _entries(old.attributes)
        attributes["operandSegmentSizes"] = ir.DenseI32ArrayAttr.get(list(map(len, self._groups)))
        operands = [operand for group in self._groups for operand in group]
        with before(old):
            self.op = create(old.name, operands, [r.type for r in old.results], **attributes)
        replace(old, self.op.results)


def launches(module: ir.Operation) -> list[HostLaunch]:
    hosts = (op for op in children(module) if op.name != "gpu.module")
    return [HostLaunch(op) for host in hosts for op in find(host, "gpu.launch_func")]


def members(module: ir.Operation, *names: str) -> list[ir.Operation]:
    """Returns the operations of those names directly in `module`.

    Unlike `find`, it enters no function.
    """
    return [op for op in children(module) if op.name in names]


def symbol_of(op: ir.Operation) -> str:
    return str(ir.StringAttr(op.attributes["sym_name"]).value)


def argument_number(value: ir.Value) -> int | None:
    """Returns which argument of its function `value` is, or None if it is not one."""
    if producer(value) is not None:
        return None
    block = value.owner
    if not block.owner.operation.name.endswith(".func") or block != block.region.blocks[0]:
        return None
    return int(ir.BlockArgument(value).arg_number)


def origin(memory: ir.Value) -> ir.Value:
    """Returns the memref or pointer of which `memory` is a view."""
    while (op := producer(memory)) is not None and op.name in _VIEWS:
        memory = op.operands[0]
    return memory


def is_only_read(memory: ir.Value) -> bool:
    """Returns whether a memref or pointer and its views are loaded from, and go nowhere else."""
    return all(op.name in _LOADS or op.name == "memref.dim" for op in _final_users(memory))


def _final_users(memory: ir.Value) -> Iterator[ir.Operation]:
    for use in memory.uses:
        op = use.owner.operation
        if op.name in _VIEWS:
            yield from _final_users(op.result)
        else:
            yield op


def argument_attributes(function: ir.Operation, number: int) -> dict[str, ir.Attribute]:
    if "arg_attrs" not in function.attributes:
        return {}
    return _entries(ir.DictAttr(function.attributes["arg_attrs"][number]))


def _entries(listed: ir.DictAttr) -> dict[str, ir.Attribute]:
    """Returns a dictionary's entries, read by position since the toolchains iterate differently."""
    return {listed[at].name: listed[at].attr for at in range(len(listed))}


def set_argument_attributes(
    function: ir.Operation, attributes: Sequence[dict[str, ir.Attribute]]
) -> None:
    function.attributes["arg_attrs"] = ir.ArrayAttr.get([ir.DictAttr.get(a) for a in attributes])
