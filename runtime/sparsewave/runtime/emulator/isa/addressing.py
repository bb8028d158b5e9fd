"""How each family of memory instructions forms its lanes' addresses."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sparsewave.runtime.emulator.code.syntax import InstructionOperand, OperandKind
from sparsewave.runtime.emulator.errors import EmulationError
from sparsewave.runtime.emulator.isa.decoder import Decoder
from sparsewave.runtime.emulator.isa.operands import TYPES, U32, Reader, join_words, reader
from sparsewave.runtime.emulator.memory.local import LDS_APERTURE, SCRATCH_APERTURE
from sparsewave.runtime.emulator.memory.storage import AccessKind, Array, Piece
from sparsewave.runtime.emulator.waves import Waves

Locator = Callable[[Waves, int, AccessKind], list[Piece]]
"""Checks the active lanes' accesses of a given size, and says where they fall."""


@dataclass(frozen=True)
class Addressed:
    """A memory instruction's operands, sorted out."""

    result: InstructionOperand | None
    data: list[InstructionOperand]
    locate: Locator


def lane_reader(operand: InstructionOperand) -> Reader:
    """Reads an operand's bits for the active lanes alone, in one row."""
    index = operand.index
    if operand.kind is not OperandKind.VECTOR:
        read = reader(operand, TYPES[f"u{32 * operand.count}"])
        return lambda waves: waves.active.spread(read(waves)[:, 0])
    if operand.count == 1:
        return lambda waves: waves.flat[index][waves.active.lanes]
    return lambda waves: join_words(
        waves.flat[index][waves.active.lanes], waves.flat[index + 1][waves.active.lanes]
    )


def _sum(parts: list[InstructionOperand], offset: int) -> Reader:
    readers = [lane_reader(part) for part in parts if part.kind is not OperandKind.NOTHING]

    def read(waves: Waves) -> Array:
        if not readers:
            return np.full(waves.active.count, offset, np.int64)
        total = readers[0](waves).astype(np.int64)
        for part in readers[1:]:
            total += part(waves).astype(np.int64)
        return total + offset if offset else total

    return read


def _wrapped(addresses: Array) -> Array:
    return addresses.astype(np.int32).astype(np.int64)


def lds(address: InstructionOperand, offset: int) -> Locator:
    read = _sum([address], offset)
    return lambda waves, size, access: waves.batch.lds.resolve(
        _wrapped(read(waves)), waves.threads(), size, access
    )


def _global(read: Reader) -> Locator:
    return lambda waves, size, access: waves.batch.memory.resolve(read(waves), size, access)


def _scratch(read: Reader) -> Locator:
    return lambda waves, size, access: waves.batch.scratch.resolve(
        _wrapped(read(waves)), waves.threads(), size, access
    )


def _flat(read: Reader) -> Locator:
    def locate(waves: Waves, size: int, access: AccessKind) -> list[Piece]:
        addresses, batch = read(waves), waves.batch
        apertures, pieces = addresses >> 32, []
        for aperture, space in ((LDS_APERTURE, batch.lds), (SCRATCH_APERTURE, batch.scratch)):
            if len(chosen := np.flatnonzero(apertures == aperture)):
                inner = _wrapped(addresses[chosen])
                (piece,) = space.resolve(inner, waves.threads()[chosen], size, access)
                pieces.append(piece._replace(chosen=chosen))
        rest = np.flatnonzero((apertures != LDS_APERTURE) & (apertures != SCRATCH_APERTURE))
        if len(rest):
            found = batch.memory.resolve(addresses[rest], size, access)
            pieces += [piece._replace(chosen=rest[piece.chosen]) for piece in found]
        return pieces

    return locate


def _scratch_buffer(decoder: Decoder, returns: bool) -> Addressed:
    """Older chips reach scratch through a buffer resource, whose scalar offset counts a wave."""
    value, address, resource, wave_offset = decoder.operands
    decoder.ignore("offen")
    own, shared = _sum([address], decoder.number("offset")), reader(wave_offset, U32)

    def read(waves: Waves) -> Array:
        if (waves.scalar[:, resource.index + 1] != SCRATCH_APERTURE).any():
            raise EmulationError("the only buffer resource that the emulator knows is scratch")
        total: Array = own(waves) + waves.active.spread(shared(waves)[:, 0] // waves.shape[1])
        return total

    return Addressed(value if returns else None, [] if returns else [value], _scratch(read))


def decode(decoder: Decoder, *, returns: bool) -> Addressed:
    family = decoder.opcode.partition("_")[0]
    if family == "buffer":
        return _scratch_buffer(decoder, returns)
    operands = list(decoder.operands)
    result = operands.pop(0) if returns else None
    address, offset = [operands.pop(0)], decoder.number("offset")
    if family == "ds":
        return Addressed(result, operands, lds(address[0], offset))
    if family != "flat":
        address.append(operands.pop())
    space = {"global": _global, "scratch": _scratch, "flat": _flat}[family]
    return Addressed(result, operands, space(_sum(address, offset)))
