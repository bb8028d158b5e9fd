"""Instructions that move values between lanes, or between registers chosen at run time."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from sparsewave.runtime.emulator.code.syntax import InstructionOperand
from sparsewave.runtime.emulator.errors import EmulationError
from sparsewave.runtime.emulator.isa.alu import Function
from sparsewave.runtime.emulator.isa.decoder import Builder, Decoder
from sparsewave.runtime.emulator.isa.dpp import within_groups
from sparsewave.runtime.emulator.isa.operands import TYPES, U32, U64, Reader, reader, writer
from sparsewave.runtime.emulator.memory.storage import Array
from sparsewave.runtime.emulator.waves import M0, Operation, Waves


def _pick(values: Array, lanes: Array) -> Array:
    """From each wave of `values`, the lanes that its row of `lanes` names."""
    if len(lanes) == 1:
        return np.take(values, lanes.ravel(), axis=1)
    return np.take_along_axis(values, lanes.astype(np.intp), axis=1)


def _read_lane(decoder: Decoder) -> Operation:
    result, source, *chosen = decoder.operands
    write, read, last = writer(result, U32), reader(source, U32), decoder.mode.wave_size - 1
    lane = reader(chosen[0], U32) if chosen else _first_active_lane
    return lambda waves: write(waves, _pick(read(waves), lane(waves) & last), True)


def _first_active_lane(waves: Waves) -> Array:
    first: Array = waves.active.mask.argmax(axis=1, keepdims=True)
    return first


def _write_lane(decoder: Decoder) -> Operation:
    result, source, chosen = decoder.operands
    write, read, lane = writer(result, U32), reader(source, U32), reader(chosen, U32)
    lanes = np.arange(decoder.mode.wave_size)
    return lambda waves: write(waves, read(waves), lanes == lane(waves) % len(lanes))


def _gather(
    result: InstructionOperand,
    source: InstructionOperand,
    lanes: Reader,
    *,
    fetch_inactive: bool = False,
    zero_fill: bool = True,
) -> Operation:
    """Each lane reads another. The two flags mean what they do for DPP."""
    write, read = writer(result, U32), reader(source, U32)

    def run(waves: Waves) -> None:
        sources, where = lanes(waves), waves.active.where
        values = _pick(read(waves), sources)
        if where is not True and not fetch_inactive:
            valid = _pick(waves.active.mask, sources)
            values, where = values * valid, where if zero_fill else where & valid
        write(waves, values, where)

    return run


def _permute_rows(cross: int, decoder: Decoder) -> Operation:
    """Sixteen 4-bit selectors choose within a lane's own row, or within the row next to it."""
    result, source, *selectors = decoder.operands
    words = [reader(operand, U32) for operand in selectors]
    lane = np.arange(decoder.mode.wave_size, dtype=U64)
    row, shift = (lane - lane % 16) ^ cross, 4 * (lane % 16)

    def lanes(waves: Waves) -> Any:
        if len(words) == 1:  # The `_var` forms hold a selector a lane.
            return (row + (words[0](waves) & 15)).astype(np.intp)
        both = words[0](waves) | (words[1](waves).astype(U64) << 32)
        return (row + ((both >> shift) & 15)).astype(np.intp)

    inactive, zero = map(bool, decoder.numbers("op_sel", 2)[:2])
    return _gather(result, source, lanes, fetch_inactive=inactive, zero_fill=zero)


def _swap_halves(decoder: Decoder) -> Operation:
    if decoder.mode.wave_size == 32:
        return lambda waves: None
    result, source = decoder.operands
    lanes = np.arange(64)[None] ^ 32
    return _gather(result, source, lambda waves: lanes, fetch_inactive=True)


def _exchange(distance: int, decoder: Decoder) -> Operation:
    """Swaps the first register's odd groups of `distance` lanes with the second's even ones."""
    (read_a, write_a), (read_b, write_b) = (
        (reader(o, U32), writer(o, U32)) for o in decoder.operands
    )
    lane = np.arange(decoder.mode.wave_size)
    odd = lane & distance != 0

    def run(waves: Waves) -> None:
        if waves.active.where is not True:
            raise EmulationError("the emulator knows this swap only with every lane active")
        a, b = read_a(waves)[:, lane ^ distance], read_b(waves)[:, lane ^ distance]
        write_a(waves, b, odd)
        write_b(waves, a, ~odd)

    return run


def _permute_target(decoder: Decoder, address: InstructionOperand) -> Reader:
    """A byte address as a lane. It wraps, on RDNA 2 and 3 within each half of a wave64."""
    read, offset, size = reader(address, U32), decoder.number("offset"), decoder.mode.wave_size
    reach = 32 if decoder.mode.generation in (10, 11) else size
    first = np.arange(size) // reach * reach
    return lambda waves: first + ((read(waves) + offset) >> 2) % reach


def _backward_permute(decoder: Decoder) -> Operation:
    result, address, source = decoder.operands
    return _gather(result, source, _permute_target(decoder, address))


def _forward_permute(decoder: Decoder) -> Operation:
    result, address, source = decoder.operands
    write = writer(result, U32)
    read = reader(source, U32)
    target = _permute_target(decoder, address)

    def run(waves: Waves) -> None:
        moved, mask = np.zeros(waves.shape, U32), waves.active.mask
        moved[mask.nonzero()[0], target(waves)[mask]] = read(waves)[mask]
        write(waves, moved, mask)

    return run


def _quad(lane: Array, *places: str) -> Array:
    return within_groups(lane, list(map(int, places)))


def _bitmask(lane: Array, pattern: str) -> Array:
    """For each bit of a lane's number: 0, 1, preserve or invert."""
    keep, force, flip = (
        int("".join("01"[letter in chosen] for letter in pattern.strip('"')), 2)
        for chosen in ("pi", "1", "i")
    )
    return ((lane & (keep | 32)) | force) ^ flip


_SWIZZLES: dict[str, Function] = {
    "QUAD_PERM": _quad,
    "BITMASK_PERM": _bitmask,
    "SWAP": lambda lane, size: lane ^ int(size),
    "REVERSE": lambda lane, size: lane ^ (int(size) - 1),
    "BROADCAST": lambda lane, size, place: lane - lane % int(size) + int(place),
}


def _swizzle(decoder: Decoder) -> Operation:
    result, source = decoder.operands
    pattern = decoder.take("offset") or "swizzle(BROADCAST,32,0)"
    name, *parameters = pattern.removeprefix("swizzle(").removesuffix(")").split(",")
    if name not in _SWIZZLES:
        raise EmulationError(f"unknown modifier 'offset:{pattern}'")
    lanes = _SWIZZLES[name](np.arange(decoder.mode.wave_size), *parameters)[None]
    return _gather(result, source, lambda waves: lanes)


def _swap(name: str, decoder: Decoder) -> Operation:
    read_a, read_b = (reader(operand, TYPES[name]) for operand in decoder.operands)
    write_a, write_b = (writer(operand, TYPES[name]) for operand in decoder.operands)

    def run(waves: Waves) -> None:
        a, where = read_a(waves).copy(), waves.active.where
        write_a(waves, read_b(waves), where)
        write_b(waves, a, where)

    return run


def _move_relative(relative: int, name: str, decoder: Decoder) -> Operation:
    """A move whose destination (0) or source (1) lies M0 registers further on."""
    dtype, is_vector = TYPES[name], decoder.opcode.startswith("v_")

    def run(waves: Waves) -> None:
        for distance in np.unique(waves.scalar[:, M0]):
            operands = list(decoder.operands)
            index = operands[relative].index + int(distance)
            if index >= (len(waves.vector) if is_vector else M0):
                raise EmulationError(f"M0 = {distance} leads outside the registers")
            operands[relative] = replace(operands[relative], index=index)
            result, source = operands
            here = waves.scalar[:, M0, None] == distance
            value = np.where(here, reader(source, dtype)(waves), reader(result, dtype)(waves))
            writer(result, dtype)(waves, value, waves.active.where)

    return run


BUILDERS: dict[str, Builder] = {
    "v_readlane_b32": _read_lane,
    "v_readfirstlane_b32": _read_lane,
    "v_writelane_b32": _write_lane,
    **{f"v_permlane16{form}_b32": partial(_permute_rows, 0) for form in ("", "_var")},
    **{f"v_permlanex16{form}_b32": partial(_permute_rows, 16) for form in ("", "_var")},
    "v_permlane64_b32": _swap_halves,
    **{f"v_permlane{distance}_swap_b32": partial(_exchange, distance) for distance in (16, 32)},
    "ds_bpermute_b32": _backward_permute,
    "ds_permute_b32": _forward_permute,
    "ds_swizzle_b32": _swizzle,
    "v_swap_b16": partial(_swap, "u16"),
    "v_swap_b32": partial(_swap, "u32"),
    **{
        f"{unit}_movrel{side}_b{size}": partial(_move_relative, relative, f"u{size}")
        for unit, size in (("v", 32), ("s", 32), ("s", 64))
        for relative, side in enumerate("ds")
    },
}
