"""Integer functions that the scalar and the vector unit share."""

from typing import Any

import numpy as np

from sparsewave.runtime.emulator.isa.alu import Function
from sparsewave.runtime.emulator.isa.operands import unsigned
from sparsewave.runtime.emulator.memory.storage import Array

LOGIC: dict[str, Function] = {
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "nand": lambda a, b: ~(a & b),
    "nor": lambda a, b: ~(a | b),
    "xnor": lambda a, b: ~(a ^ b),
    "and_not0": lambda a, b: ~a & b,
    "and_not1": lambda a, b: a & ~b,
    "or_not0": lambda a, b: ~a | b,
    "or_not1": lambda a, b: a | ~b,
}
ORDERINGS: dict[str, Function] = {
    "lt": np.less,
    "le": np.less_equal,
    "eq": np.equal,
    "ge": np.greater_equal,
    "gt": np.greater,
}
_REVERSED_BYTES = np.packbits(np.unpackbits(np.arange(256, dtype=np.uint8)), bitorder="little")


def same(value: Array) -> Array:
    return value


def wide(value: Array) -> Array:
    return value.astype(np.int64)


def _count(value: Array, count: Array) -> Array:
    return (count & (8 * value.itemsize - 1)).astype(value.dtype, copy=False)


def shift_left(value: Array, count: Array) -> Any:
    return value << _count(value, count)


def shift_right(value: Array, count: Array) -> Any:
    """Arithmetic for a signed value."""
    return value >> _count(value, count)


def multiply_high(a: Array, b: Array) -> Any:
    return (a.astype(f"{a.dtype.kind}8") * b) >> 32


def add_with_carry(a: Array, b: Array, carry: Array) -> tuple[Any, Any]:
    partial = a + b
    total = partial + carry
    return total, (partial < a) | (total < partial)


def subtract_with_borrow(a: Array, b: Array, borrow: Array) -> tuple[Any, Any]:
    partial = a - b
    return partial - borrow, (a < b) | (partial < borrow)


def extract(value: Array, offset: Array, width: Array) -> Array:
    """A bit field, extended as `value`'s type says."""
    size = 8 * value.itemsize
    spare = (size - np.minimum(width, size)).astype(value.dtype)
    return np.where(width == 0, 0, shift_right(value, offset) << spare >> spare)


def field_mask(width: Array, offset: Array) -> Any:
    return shift_left(shift_left(np.ones_like(width), width) - 1, offset)


def reverse(value: Array) -> Array:
    reversed_bytes: Array = _REVERSED_BYTES[value.byteswap()[..., None].view(np.uint8)]
    return reversed_bytes.view(value.dtype)[..., 0]


def trailing_zeros(value: Array) -> Array:
    """-1 for zero, like the two below."""
    return np.where(value == 0, -1, wide(np.bitwise_count(~value & (value - 1))))


def leading_zeros(value: Array) -> Array:
    return trailing_zeros(reverse(value))


def leading_sign_bits(value: Array) -> Array:
    return leading_zeros(np.where(value < 0, ~value, value).view(unsigned(value.dtype)))
