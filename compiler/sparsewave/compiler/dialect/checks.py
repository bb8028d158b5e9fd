"""Rules that several operations' verifiers share. Operands are named by their fields."""

import itertools

from sparsewave.compiler.dialect.fields import Memref
from sparsewave.compiler.dialect.operation import Operation
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder.arrays import Array

Axis = str | tuple[str, int]
"""A rank-1 operand, or an operand and one of its axes."""

ROWS, COLUMNS = 0, 1


def static_size(array: Array, axis: int = 0) -> int | None:
    type = array.handle.type
    return None if type.is_dynamic_dim(axis) else int(type.get_dim_size(axis))


def same_element_type(op: Operation, first: str, *others: str) -> None:
    expected: ir.Type = getattr(op, first).element
    for name in others:
        found = getattr(op, name).element
        if found != expected:
            raise op.error(
                f"'{name}' must have the same element type as '{first}', {expected}, "
                f"but has {found}"
            )


def power_of_two(op: Operation, *names: str) -> None:
    for name in names:
        if (number := getattr(op, name)).bit_count() != 1:
            raise op.error(f"'{name}' must be a power of two, but is {number}")


def same_size(op: Operation, *axes: Axis) -> None:
    known = [(axis, size) for axis in axes if (size := _size(op, axis)) is not None]
    for axis, size in known[1:]:
        model, expected = known[0]
        if size != expected:
            raise op.error(
                f"{_describe(op, axis)} must match {_describe(op, model)}, {expected}, "
                f"but is {size}"
            )


def offsets_fit(op: Operation, rows: Axis, offsets: str = "offsets", block_size: int = 1) -> None:
    """Checks that there is one offset for each row, or each row of blocks, and one more."""
    count, row_count = _size(op, offsets), _size(op, rows)
    if count is not None and row_count is not None and count != row_count // block_size + 1:
        blocks = f" in blocks of {block_size}" if block_size > 1 else ""
        raise op.error(
            f"the length of '{offsets}' must be {row_count // block_size + 1}, one more than "
            f"{_describe(op, rows)}{blocks}, but is {count}"
        )
    at_least(op, offsets, 1)


def at_least(op: Operation, name: str, length: int, reason: str = "") -> None:
    size = _size(op, name)
    if size is not None and size < length:
        raise op.error(f"the length of '{name}' must be at least {length}{reason}, but is {size}")


def _size(op: Operation, axis: Axis) -> int | None:
    name, number = (axis, 0) if isinstance(axis, str) else axis
    return static_size(getattr(op, name), number)


def _describe(op: Operation, axis: Axis) -> str:
    name, number = (axis, 0) if isinstance(axis, str) else axis
    match getattr(op, name).handle.type.rank:
        case 1:
            return f"the length of '{name}'"
        case 2:
            return f"the {'row' if number == ROWS else 'column'} count of '{name}'"
        case _:
            return f"dimension {number} of '{name}'"


def outputs_apart(op: Operation) -> None:
    """Refuses an output that is the same memref as another operand, which no kernel computes."""
    arrays = {f: f.read(op).handle for f in op.operand_fields if isinstance(f, Memref)}
    for (field, array), (other, value) in itertools.permutations(arrays.items(), 2):
        if field.output and array == value and other.name != field.may_be:
            raise op.error(
                f"'{field.name}' is the same memref as '{other.name}', which it would overwrite "
                "while that is in use; give it a buffer of its own"
            )
