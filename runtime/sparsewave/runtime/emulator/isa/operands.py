"""Turns operands into functions that read and write them.

Every value has two axes, wave and lane. A scalar register's second has length 1, and so have both
of a constant's, so that NumPy's broadcasting lets one definition serve every mix of operands.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from sparsewave.runtime.emulator.code.syntax import (
    HALVES,
    InstructionOperand,
    OperandKind,
    RegisterField,
)
from sparsewave.runtime.emulator.errors import EmulationError
from sparsewave.runtime.emulator.memory.local import LDS_APERTURE, SCRATCH_APERTURE
from sparsewave.runtime.emulator.memory.storage import Array
from sparsewave.runtime.emulator.waves import EXEC, Waves

Type = np.dtype[Any]
Reader = Callable[[Waves], Array]
Writer = Callable[[Waves, Array, Array | bool], None]
"""Takes the value, and the lanes that may be written."""

TYPES: dict[str, Type] = {
    f"{kind}{8 * size}": np.dtype(f"{kind}{size}") for kind in "uif" for size in (2, 4, 8)
} | {"u8": np.dtype("u1"), "i8": np.dtype("i1"), "mask": np.dtype(bool)}
U32, U64, MASK = TYPES["u32"], TYPES["u64"], TYPES["mask"]


def unsigned(dtype: Type) -> Type:
    return np.dtype(f"u{dtype.itemsize}")


def join_words(low: Array, high: Array) -> Array:
    pairs = np.empty((*low.shape, 2), U32)
    pairs[..., 0], pairs[..., 1] = low, high
    return pairs.view(U64)[..., 0]


def reader(operand: InstructionOperand, dtype: Type, bits: Reader | None = None) -> Reader:
    """Reads an operand as `dtype`, with its modifiers. `bits` stands in for `bits_reader`."""
    if dtype == MASK:
        return _mask_reader(operand)
    raw = bits or bits_reader(operand, dtype)
    if operand.field or operand.negate or operand.absolute or dtype.itemsize < 4:

        def read(waves: Waves) -> Array:
            return _modified(raw(waves), operand, dtype)

    elif dtype.kind == "u":
        return raw
    else:

        def read(waves: Waves) -> Array:
            return raw(waves).view(dtype)

    return read


def bits_reader(operand: InstructionOperand, dtype: Type) -> Reader:
    """Reads the whole register, or pair of registers, that holds a `dtype`."""
    index, wide = operand.index, dtype.itemsize == 8
    if operand.kind not in (OperandKind.VECTOR, OperandKind.SCALAR):
        constant = np.full((1, 1), _constant_bits(operand, dtype), U64 if wide else U32)
        return lambda waves: constant
    _check_width(operand, dtype)
    if operand.kind is OperandKind.SCALAR:
        if wide:
            return lambda waves: waves.scalar_pairs[:, index // 2, None]
        return lambda waves: waves.scalar[:, index, None]
    if wide:
        return lambda waves: join_words(waves.vector[index], waves.vector[index + 1])
    return lambda waves: waves.vector[index]


def _check_width(operand: InstructionOperand, dtype: Type) -> None:
    if operand.count != (2 if dtype.itemsize == 8 else 1):
        raise EmulationError(f"{operand.count} registers cannot hold one {dtype}")


def _constant_bits(operand: InstructionOperand, dtype: Type) -> int:
    value, wide = operand.value, dtype.itemsize == 8
    if operand.kind is OperandKind.APERTURE:
        return (LDS_APERTURE, SCRATCH_APERTURE)[operand.index] << 32 if wide else 0
    if isinstance(value, float):
        size = dtype.itemsize if dtype.kind == "f" or wide else 4
        return int(np.array(value, f"f{size}").view(f"u{size}"))
    if wide and 64 < value < 1 << 32:  # A literal, which has 32 bits; not an inline constant.
        if dtype.kind == "f":
            return value << 32
        if dtype.kind == "i":
            value -= value >> 31 << 32
    return value % (1 << (64 if wide else 32))


def _modified(bits: Array, operand: InstructionOperand, dtype: Type) -> Array:
    if field := operand.field:
        kind = "i" if operand.sign_extend else "u"
        bits = (bits >> field.shift).astype(f"{kind}{field.width // 8}")
    bits = bits.astype(unsigned(dtype), copy=False)
    sign = 1 << (8 * dtype.itemsize - 1)
    if operand.absolute:
        bits = bits & (sign - 1)
    if operand.negate:
        bits = bits ^ sign
    return bits.view(dtype)


def _mask_reader(operand: InstructionOperand) -> Reader:
    if operand.kind is OperandKind.SCALAR:
        return lambda waves: waves.lane_mask(operand.index)
    bits = np.array([[(int(operand.value) >> lane) & 1 for lane in range(64)]], bool)
    return lambda waves: bits[:, : waves.shape[1]]


def writer(operand: InstructionOperand, dtype: Type) -> Writer:
    """Converts a value to `dtype` and writes it. Without a field, it fills its whole register."""
    if operand.kind is OperandKind.NOTHING:
        return lambda waves, value, where: None
    if dtype == MASK:
        write = _mask_writer(operand.index)
    else:
        _check_width(operand, dtype)
        write = (_vector_writer if operand.kind is OperandKind.VECTOR else _scalar_writer)(
            operand, dtype
        )
    if operand.kind is OperandKind.VECTOR or operand.index not in (EXEC, EXEC + 1):
        return write

    def write_exec(waves: Waves, value: Array, where: Array | bool) -> None:
        write(waves, value, where)
        waves.exec_changed()

    return write_exec


def _mask_writer(index: int) -> Writer:
    def write(waves: Waves, value: Array, where: Array | bool) -> None:
        if where is not True or value.shape != waves.shape:
            value = np.logical_and(value, where, out=np.empty(waves.shape, bool))
        words = np.packbits(value, bitorder="little").view(U32).reshape(len(value), -1)
        waves.scalar[:, index : index + words.shape[1]] = words

    return write


def _scalar_writer(operand: InstructionOperand, dtype: Type) -> Writer:
    index, bits = operand.index, unsigned(dtype)

    def write(waves: Waves, value: Array, where: Array | bool) -> None:
        waves.scalar[:, index, None] = value.astype(dtype, copy=False).view(bits)

    def write_pair(waves: Waves, value: Array, where: Array | bool) -> None:
        waves.scalar_pairs[:, index // 2, None] = value.astype(dtype, copy=False).view(bits)

    return write_pair if dtype.itemsize == 8 else write


def _vector_writer(operand: InstructionOperand, dtype: Type) -> Writer:
    index, bits = operand.index, unsigned(dtype)

    def write(waves: Waves, value: Array, where: Array | bool) -> None:
        np.copyto(waves.vector[index], value.astype(dtype, copy=False).view(bits), where=where)

    def write_pair(waves: Waves, value: Array, where: Array | bool) -> None:
        words = value.astype(dtype, copy=False)[..., None].view(U32)
        np.copyto(waves.vector[index], words[..., 0], where=where)
        np.copyto(waves.vector[index + 1], words[..., 1], where=where)

    def write_field(waves: Waves, value: Array, where: Array | bool) -> None:
        register = waves.vector[index]
        merged = insert(register, value.astype(dtype, copy=False).view(bits), field)
        np.copyto(register, merged, where=where)

    if operand.field:
        field = operand.field
        return write_field
    return write_pair if dtype.itemsize == 8 else write


def insert(register: Array, bits: Array, field: RegisterField) -> Array:
    mask = np.uint32(((1 << field.width) - 1) << field.shift)
    merged: Array = (register & ~mask) | ((bits.astype(U32) << field.shift) & mask)
    return merged


def pack_halves(low: Array, high: Array) -> Array:
    """Two 16-bit values of any type in one word."""
    return insert(low.view(np.uint16).astype(U32), high.view(np.uint16), HALVES[1])
