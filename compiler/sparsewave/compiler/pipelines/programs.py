"""Reads a compiled module's launches off its host code, so that a runtime can repeat them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from sparsewave.bundle.chips import Target, Vendor
from sparsewave.bundle.code_object import KernelInfo, read_code_object
from sparsewave.bundle.elements import dtype_of
from sparsewave.bundle.formulas import Formula, evaluate
from sparsewave.bundle.kernel import Argument, Kernel, Program
from sparsewave.compiler.ir.bindings import gpu, ir
from sparsewave.compiler.ir.diagnostics import op_error
from sparsewave.compiler.ir.operations import children, find, known_integer, producer
from sparsewave.compiler.transforms.bare_pointers import extents_of
from sparsewave.compiler.transforms.launches import HostLaunch, argument_number, origin, symbol_of

_POINTER_SIZE = 8
_IGNORED = ("func.return", "scf.yield", "gpu.dealloc")
_EQUAL, _UNEQUAL = 0, 1
"""MLIR's numbers for two predicates of arith.cmpi."""
_ARITHMETIC = {
    **{f"arith.{name}i": name for name in ("add", "sub", "mul")},
    **{
        f"arith.{name}{sign}i": name
        for name in ("div", "rem", "ceildiv", "min", "max")
        for sign in "su"
    },
}
# An argument is checked against its type when it is packed, so a cast changes no number.
_CASTS = frozenset(
    f"arith.{name}" for name in ("index_cast", "index_castui", "extsi", "extui", "trunci", "extf")
)


def binaries_in(module: ir.Operation) -> dict[str, bytes]:
    return {
        symbol_of(binary): bytes(gpu.ObjectAttr(binary.attributes["objects"][0]).object)
        for binary in find(module, "gpu.binary")
    }


def read_program(
    function: ir.Operation, names: Sequence[str], target: Target, listings: Mapping[str, str]
) -> Program:
    """Returns the launches of a host function whose arguments have those names.

    Its module has been through a pipeline with bare pointers and `lower-host=false`.
    """
    host = _Host(names)
    code = binaries_in(function.parent)

    def kernels_in(scope: ir.Operation, is_reached: Formula) -> Iterator[Kernel]:
        """A launch that a condition leaves out gets a grid of no blocks."""
        for op in children(scope):
            if op.name == "gpu.launch_func":
                launch = HostLaunch(op)
                kernel = _kernel(launch, host, code[binary := launch.callee[0]], target)
                blocks = kernel.blocks if is_reached == 1 else ("mul", is_reached, kernel.blocks)
                yield replace(kernel, blocks=blocks, assembly=listings.get(binary))
            elif op.name == "scf.if" and not len(op.results) and not len(op.regions[1].blocks):
                yield from kernels_in(
                    op, _combined("mul", is_reached, host.formula(op.operands[0]))
                )
            elif op.name not in _IGNORED and (len(op.regions) or not len(op.results)):
                raise op_error(
                    op, "cannot be part of a program, whose host code only launches kernels"
                )

    return Program(target, tuple(kernels_in(function, 1)))


def _kernel(launch: HostLaunch, host: "_Host", code: bytes, target: Target) -> Kernel:
    block_size = known_integer(launch.block[0])
    flat = (known_integer(size) == 1 for size in (*launch.grid[1:], *launch.block[1:]))
    if block_size is None or not all(flat):
        raise op_error(launch.op, "must be one-dimensional, with a constant block size")
    arguments, end = [], 0
    for value in launch.arguments:
        type = "ptr" if isinstance(value.type, ir.MemRefType) else str(value.type)
        size = _POINTER_SIZE if type == "ptr" else dtype_of(type).itemsize
        offset = end + -end % size
        arguments.append(Argument(type, offset, size, host.formula(value)))
        end = offset + size
    symbol, blocks = launch.callee[1], host.formula(launch.grid[0])
    if target.chip.vendor is not Vendor.AMD:
        code = code.rstrip(b"\0") if target.chip.vendor is Vendor.NVIDIA else code
        return Kernel(symbol, code, tuple(arguments), end, block_size, blocks, None)
    info = read_code_object(code).kernel(symbol)
    _check_layout(launch, arguments, info)
    size = info.kernarg_size
    return Kernel(symbol, code, tuple(arguments), size, block_size, blocks, info.resources)


def _check_layout(launch: HostLaunch, arguments: list[Argument], info: KernelInfo) -> None:
    passed, taken = ([(a.offset, a.size) for a in side] for side in (arguments, info.arguments))
    if passed != taken:
        raise op_error(launch.op, f"passes (offset, size) {passed}, but the kernel takes {taken}")


class _Host:
    """Straight-line host code, as formulas over its function's arguments."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._buffers: dict[ir.Value, int] = {}

    def formula(self, value: ir.Value) -> Formula:
        op = producer(value)
        if isinstance(value.type, ir.MemRefType):
            return self._address(origin(value))
        if op is None:
            return ("scalar", self._name(value))
        if (number := known_integer(value)) is not None:
            return number
        if op.name in _CASTS:
            return self.formula(op.operands[0])
        if op.name in _ARITHMETIC:
            return _combined(_ARITHMETIC[op.name], *map(self.formula, op.operands))
        last = known_integer(op.operands[len(op.operands) - 1]) if len(op.operands) else None
        if op.name in ("arith.shli", "arith.shrui") and last is not None:
            operator = "mul" if op.name == "arith.shli" else "div"
            return _combined(operator, self.formula(op.operands[0]), 2**last)
        if op.name == "arith.cmpi" and last == 0 and op.attributes["predicate"].value <= _UNEQUAL:
            tested = self.formula(op.operands[0])
            is_nonzero = _combined("min", _combined("mul", tested, tested), 1)
            return (
                _combined("sub", 1, is_nonzero)
                if op.attributes["predicate"].value == _EQUAL
                else is_nonzero
            )
        if op.name == "memref.extract_aligned_pointer_as_index":
            return self.formula(op.operands[0])
        if op.name == "memref.dim" and last is not None:
            return self._extent(op.operands[0], 1 + last)
        if op.name == "memref.extract_strided_metadata":
            return self._extent(op.operands[0], list(op.results).index(value) - 1)
        raise op_error(op, "computes a kernel's grid or argument in a way that no formula can")

    def _address(self, memory: ir.Value) -> Formula:
        if (op := producer(memory)) is None or op.name != "gpu.alloc" or len(op.operands):
            return ("address", self._name(memory))
        number, type = self._buffers.setdefault(memory, len(self._buffers)), memory.type
        return (
            "buffer",
            f"buffer{number}",
            math.prod(type.shape) * dtype_of(str(type.element_type)).itemsize,
        )

    def _extent(self, memref: ir.Value, place: int) -> Formula:
        """Returns the formula for that one of a memref's offset, sizes and strides.

        The offset counts as 0, since an address includes it.
        """
        while (op := producer(memref)) is not None and op.name == "memref.cast":
            memref = op.operands[0]
        name, rank = self._name(memref), memref.type.rank
        if (static := (extents_of(memref.type) or [])[place]) is not None or place == 0:
            return static or 0
        if place <= rank:
            return ("size", name, place - 1)
        return ("stride", name, place - 1 - rank)

    def _name(self, value: ir.Value) -> str:
        number = argument_number(value)
        if number is None:
            raise op_error(value.owner, "gives a kernel memory that is no argument of the function")
        return self._names[number]


def _combined(operator: str, left: Formula, right: Formula) -> Formula:
    if isinstance(left, int) and isinstance(right, int):
        return int(evaluate((operator, left, right), {}))
    return (operator, left, right)
