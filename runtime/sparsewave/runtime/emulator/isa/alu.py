"""Builds the operation of any instruction that a signature and a NumPy function define.

A signature lists results, then sources, in the order of the operands: `u32 mask <- u32 u32`.
An entry like `scc:u32` is an operand that the text leaves out, `dst:f32` reads the first result's
register, and `lane:u32` is each lane's number.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sparsewave.runtime.emulator.code.syntax import (
    HALVES,
    NAMED_OPERANDS,
    InstructionOperand,
    OperandKind,
    RegisterField,
)
from sparsewave.runtime.emulator.errors import EmulationError
from sparsewave.runtime.emulator.isa import dpp
from sparsewave.runtime.emulator.isa.decoder import Decoder
from sparsewave.runtime.emulator.isa.operands import (
    TYPES,
    U32,
    Reader,
    Type,
    Writer,
    bits_reader,
    reader,
    unsigned,
    writer,
)
from sparsewave.runtime.emulator.memory.storage import Array
from sparsewave.runtime.emulator.waves import Operation, Waves

Function = Callable[..., Any]
Definitions = dict[str, tuple[str, Function]]
"""By opcode, the signature and the function."""

_SDWA_FIELDS = {
    "DWORD": None,
    **{f"WORD_{half}": HALVES[half] for half in range(2)},
    **{f"BYTE_{byte}": RegisterField(8 * byte, 8) for byte in range(4)},
}


@dataclass(frozen=True)
class _Slot:
    operand: InstructionOperand
    dtype: Type


@dataclass(frozen=True)
class AluOperation:
    """An instruction's reads apart from its writes, which a `v_dual` pair must interleave."""

    readers: list[Reader]
    function: Function
    writers: list[Writer]
    writable: Callable[[Waves], Array | bool]

    def evaluate(self, waves: Waves) -> Any:
        return self.function(*[read(waves) for read in self.readers])

    def operation(self) -> Operation:
        readers, function, writable = self.readers, self.function, self.writable
        first, *others = self.writers

        def run(waves: Waves) -> None:
            first(waves, function(*[read(waves) for read in readers]), writable(waves))

        def run_with_several_results(waves: Waves) -> None:
            where = writable(waves)
            for write, value in zip(self.writers, self.evaluate(waves), strict=True):
                write(waves, value, where)

        return run_with_several_results if others else run


def pair(first: AluOperation, second: AluOperation) -> Operation:
    """A `v_dual` pair: both halves read before either writes."""

    def run(waves: Waves) -> None:
        later, where = second.evaluate(waves).copy(), waves.active.where
        first.writers[0](waves, first.evaluate(waves), where)
        second.writers[0](waves, later, where)

    return run


def computation(decoder: Decoder, signature: str, function: Function) -> AluOperation:
    result_names, source_names = (side.split() for side in signature.split("<-"))
    names = result_names + source_names
    written = [name for name in names if ":" not in name]
    if len(written) != len(decoder.operands):
        raise EmulationError(f"expected {len(written)} operands")
    operands = iter(_with_fields(decoder, [TYPES[name] for name in written], result_names))
    slots: list[_Slot] = []
    for name in (name for name in names if name != "lane:u32"):
        implied, _, type_name = name.rpartition(":")
        if not implied:
            operand = next(operands)
        else:
            operand = slots[0].operand if implied == "dst" else NAMED_OPERANDS[implied]
        slots.append(_Slot(operand, TYPES[type_name]))
    results, sources = slots[: len(result_names)], slots[len(result_names) :]

    readers = [reader(source.operand, source.dtype) for source in sources]
    if source_names[-1] == "lane:u32":
        lanes = np.arange(decoder.mode.wave_size, dtype=U32)[None]
        readers.append(lambda waves: lanes)
    writers = [_result_writer(decoder, results[0])]
    writers += [writer(result.operand, result.dtype) for result in results[1:]]
    writable = _active_lanes if decoder.opcode.startswith("v_") else _unconditionally
    if permutation := dpp.decode(decoder):
        operand, dtype = sources[0].operand, sources[0].dtype
        readers[0] = reader(operand, dtype, permutation.reader(bits_reader(operand, dtype)))
        writable = permutation.writable
    if decoder.flag("clamp"):
        function = clamped(function, results[0].dtype)
    return AluOperation(readers, function, writers, writable)


def _active_lanes(waves: Waves) -> Array | bool:
    return waves.active.where


def _unconditionally(waves: Waves) -> bool:
    return True


def _with_fields(
    decoder: Decoder, types: list[Type], result_names: list[str]
) -> list[InstructionOperand]:
    """The operands, narrowed to the bytes and halves that SDWA or `op_sel` choose."""
    operands = list(decoder.operands)
    first_source = sum(":" not in name for name in result_names)
    sources = [at for at in range(first_source, len(operands)) if types[at].kind != "b"]
    for number, at in enumerate(sources[:2]):
        if selection := decoder.take(f"src{number}_sel"):
            operands[at] = replace(operands[at], field=_SDWA_FIELDS[selection])
    if any(dtype.itemsize == 2 for dtype in types):
        for at, high in zip([*sources, 0], decoder.numbers("op_sel", 4), strict=False):
            if high:
                operands[at] = replace(operands[at], field=HALVES[1])
    return operands


def _result_writer(decoder: Decoder, result: _Slot) -> Writer:
    operand, dtype = result.operand, result.dtype
    selection, unused = decoder.take("dst_sel"), decoder.take("dst_unused")
    if selection is None:
        if dtype.itemsize == 2 and operand.kind is OperandKind.VECTOR and _keeps_high_half(decoder):
            operand = replace(operand, field=operand.field or HALVES[0])
        return writer(operand, dtype)
    field = _SDWA_FIELDS[selection]
    if field is None or unused == "UNUSED_PRESERVE":
        return writer(replace(operand, field=field), dtype)
    write = writer(operand, U32)
    narrow = f"{'i' if unused == 'UNUSED_SEXT' else 'u'}{field.width // 8}"

    def write_padded(waves: Waves, value: Array, where: Array | bool) -> None:
        bits = value.astype(dtype).view(unsigned(dtype))
        write(waves, bits.astype(narrow).astype(U32) << field.shift, where)

    return write_padded


def _keeps_high_half(decoder: Decoder) -> bool:
    """On CDNA, the 16-bit instructions that have no `op_sel` clear the rest of their register."""
    has_op_sel = len(decoder.operands) > 3 and not decoder.opcode.endswith(("ak_f16", "mk_f16"))
    return decoder.mode.generation > 9 or has_op_sel or decoder.opcode.endswith("_nc_i16")


def clamped(function: Function, dtype: Type) -> Function:
    """Floats are held to [0, 1], with NaN as 0; integers saturate."""
    if dtype.kind == "f":
        return lambda *sources: np.fmin(np.fmax(function(*sources), 0), 1)
    if dtype.itemsize == 8:
        raise EmulationError("unknown modifier 'clamp'")
    limits = np.iinfo(dtype)

    def saturated(*sources: Array) -> Any:
        exact = function(*(source.astype(np.int64) for source in sources))
        if isinstance(exact, tuple):
            return exact[0].clip(limits.min, limits.max), *exact[1:]
        return exact.clip(limits.min, limits.max)

    return saturated
