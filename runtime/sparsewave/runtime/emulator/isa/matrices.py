"""MFMA and WMMA: D = A B + C over a whole wave, with the layouts that AMD publishes.

Lane L holds some of row L % 16 of A, and some of column L % 16 of B, C and D. Which elements those
are depends on L / 16, its *group*. The products are summed exactly and rounded once, which hardware
only approximates.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from sparsewave.runtime.emulator.code.syntax import InstructionOperand, OperandKind
from sparsewave.runtime.emulator.errors import EmulationError
from sparsewave.runtime.emulator.isa.decoder import Builder, Decoder
from sparsewave.runtime.emulator.isa.operands import TYPES, U32, Reader, reader
from sparsewave.runtime.emulator.memory.storage import Array
from sparsewave.runtime.emulator.waves import Operation, Waves

_SIDE = 16
_SMALLEST_NORMAL = {"f16": 2.0**-14, "bf16": 2.0**-126}


class _Layout(NamedTuple):
    """The k of each element of A and B, and the row of each register of C and D, in a group."""

    wave_size: int
    depths: Callable[[int], list[int]]
    rows: Callable[[int], list[int]]


def _four(group: int) -> list[int]:
    return [4 * group + at for at in range(4)]


_MFMA = _Layout(64, _four, _four)
_MFMA_F32 = _Layout(64, lambda group: [group], _four)
_WMMA = {
    11: _Layout(32, lambda _: [*range(16)], lambda group: [2 * at + group for at in range(8)]),
    12: _Layout(
        32,
        lambda group: _four(group) + _four(group + 2),
        lambda group: [8 * group + at for at in range(8)],
    ),
}


def _elements(operand: InstructionOperand, element: str, count: int) -> Reader:
    """Reads `count` elements from each lane, as f64 by wave, group, lane and element."""
    registers = count if element == "f32" else count // 2
    is_vector = operand.kind is OperandKind.VECTOR
    if is_vector and operand.count != registers:
        raise EmulationError(f"{operand.count} registers cannot hold {count} of {element}")
    if not is_vector and (element != "f32" or operand.kind is not OperandKind.CONSTANT):
        raise EmulationError("a matrix must be in vector registers, or be an f32 constant")
    constant = None if is_vector else reader(operand, TYPES["f32"])

    def read(waves: Waves) -> Array:
        words = np.empty((*waves.shape, registers), U32)
        if constant:
            words[...] = constant(waves).view(U32)
        else:
            words[...] = np.moveaxis(waves.vector[operand.index : operand.index + registers], 0, -1)
        if element == "bf16":
            words = words.view(np.uint16).astype(U32) << 16
        floats = words.view(np.float16 if element == "f16" else np.float32)
        return floats.astype(np.float64).reshape(len(waves), -1, _SIDE, count)

    return read


def _product(layout: _Layout, element: str, decoder: Decoder, flushes: bool = False) -> Operation:
    if decoder.mode.wave_size != layout.wave_size:
        raise EmulationError(f"it is emulated only for waves of {layout.wave_size}")
    groups = range(layout.wave_size // _SIDE)
    depths, rows = (np.array([*map(places, groups)]) for places in (layout.depths, layout.rows))
    result, *factors, addend = decoder.operands
    readers = [_elements(factor, element, depths.shape[1]) for factor in factors]
    read_addend = _elements(addend, "f32", rows.shape[1])

    def matrix(held: Array) -> Array:
        """Returns A, or B's transpose, for each wave."""
        if flushes:
            held = np.where(abs(held) < _SMALLEST_NORMAL[element], held * 0, held)
        whole = np.empty((len(held), _SIDE, depths.max() + 1))
        whole[:, :, depths] = by_lane = held.swapaxes(1, 2)
        if not np.array_equal(whole[:, :, depths], by_lane, equal_nan=True):
            raise EmulationError("both halves of the wave must hold the same operands")
        return whole

    def run(waves: Waves) -> None:
        if waves.active.where is not True:
            raise EmulationError("a matrix instruction needs every lane of its wave")
        a, b = (matrix(read(waves)) for read in readers)
        columns = np.einsum("wik,wjk->wji", a, b)
        sums = columns[:, :, rows].swapaxes(1, 2) + read_addend(waves)
        words = sums.astype(np.float32).view(U32).reshape(*waves.shape, -1)
        waves.vector[result.index : result.index + result.count] = np.moveaxis(words, -1, 0)

    return run


def _wmma(element: str, decoder: Decoder) -> Operation:
    return _product(_WMMA[decoder.mode.generation], element, decoder)


BUILDERS: dict[str, Builder] = {
    # These three are gfx90a's names. That chip takes 16-bit subnormals as zeros.
    "v_mfma_f32_16x16x16f16": partial(_product, _MFMA, "f16", flushes=True),
    "v_mfma_f32_16x16x16bf16_1k": partial(_product, _MFMA, "bf16", flushes=True),
    "v_mfma_f32_16x16x4f32": partial(_product, _MFMA_F32, "f32"),
    "v_mfma_f32_16x16x16_f16": partial(_product, _MFMA, "f16"),
    "v_mfma_f32_16x16x16_bf16": partial(_product, _MFMA, "bf16"),
    "v_mfma_f32_16x16x4_f32": partial(_product, _MFMA_F32, "f32"),
    "v_wmma_f32_16x16x16_f16": partial(_wmma, "f16"),
    "v_wmma_f32_16x16x16_bf16": partial(_wmma, "bf16"),
}
