"""What the launcher and the hardware set up before a kernel's first instruction."""

import math
import struct
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from sparsewave.bundle.code_object import KernelInfo
from sparsewave.runtime.emulator.isa.decoder import Mode
from sparsewave.runtime.emulator.memory.buffers import Memory
from sparsewave.runtime.emulator.memory.local import (
    LDS_APERTURE,
    SCRATCH_APERTURE,
    Lds,
    PrivateMemory,
)
from sparsewave.runtime.emulator.memory.storage import POISON, Array
from sparsewave.runtime.emulator.waves import EXEC, SCALAR_COLUMNS, SCC, TTMP, WAVE, Batch, Waves

Shape = tuple[int, int, int]

_BATCH_LANES = 1 << 15
"""Enough to hide NumPy's cost per call, and few enough that operands stay in the CPU's cache."""
_BATCH_BYTES = 1 << 26
_PACKET = struct.Struct("<2x4H2x5I32x")
_KERNARG_PADDING = 16


def register_count(info: KernelInfo, generation: int) -> int:
    """The vector registers that the descriptor asks for."""
    return ((info.descriptor.rsrc1 & 0x3F) + 1) * _granule(info, generation)


def with_registers(info: KernelInfo, generation: int, directives: Mapping[str, int]) -> KernelInfo:
    """Returns the kernel with the vector registers that its `.amdhsa_` directives ask for."""

    def encoded(word: int, name: str, granule: int) -> int:
        count = directives.get(name)
        return word & ~0x3F | (count - 1) // granule if count else word

    rsrc1 = encoded(info.descriptor.rsrc1, "next_free_vgpr", _granule(info, generation))
    rsrc3 = encoded(info.descriptor.rsrc3, "accum_offset", 4)
    return replace(info, descriptor=replace(info.descriptor, rsrc1=rsrc1, rsrc3=rsrc3))


def _granule(info: KernelInfo, generation: int) -> int:
    return 8 if generation == 9 or info.wave_size == 32 else 4


@dataclass(frozen=True)
class Dispatch:
    info: KernelInfo
    mode: Mode
    grid: Shape
    block: Shape
    dynamic_lds: int

    @property
    def waves_per_block(self) -> int:
        return -(-math.prod(self.block) // self.mode.wave_size)

    @property
    def lds_bytes(self) -> int:
        return self.info.descriptor.lds_bytes + self.dynamic_lds

    @property
    def blocks_per_batch(self) -> int:
        lanes = self.waves_per_block * self.mode.wave_size
        lane_bytes = 4 * register_count(self.info, self.mode.generation)
        lane_bytes += self.info.descriptor.scratch_bytes
        block_bytes = lanes * lane_bytes + 5 * self.lds_bytes
        return max(1, min(_BATCH_LANES // lanes, _BATCH_BYTES // block_bytes))

    def kernarg_segment(self, explicit: bytes) -> bytes:
        """The caller's arguments and the hidden ones. Scalar loads may read a little past them."""
        size = -(-self.info.kernarg_size // _KERNARG_PADDING) * _KERNARG_PADDING
        segment = bytearray(explicit[:size].ljust(size, b"\0"))
        hidden = {
            **{f"hidden_block_count_{x}": n for x, n in zip("xyz", self.grid, strict=True)},
            **{f"hidden_group_size_{x}": n for x, n in zip("xyz", self.block, strict=True)},
            "hidden_grid_dims": self._dimensions(),
            "hidden_dynamic_lds_size": self.dynamic_lds,
            "hidden_shared_base": LDS_APERTURE,
            "hidden_private_base": SCRATCH_APERTURE,
        }
        for argument in self.info.arguments:
            if argument.hidden:
                value = hidden.get(argument.kind, 0).to_bytes(argument.size, "little")
                segment[argument.offset : argument.offset + argument.size] = value
        return bytes(segment)

    def packet(self) -> bytes:
        """HSA's dispatch packet, whose grid counts threads."""
        threads = (blocks * size for blocks, size in zip(self.grid, self.block, strict=True))
        scratch = self.info.descriptor.scratch_bytes
        return _PACKET.pack(self._dimensions(), *self.block, *threads, scratch, self.lds_bytes)

    def _dimensions(self) -> int:
        return max(
            axis + 1 for axis in range(3) if not axis or self.grid[axis] * self.block[axis] > 1
        )

    def start(self, memory: Memory, addresses: "Addresses", blocks: Array, order: Array) -> Waves:
        """The waves of the blocks with the given linear numbers, arranged in `order`."""
        size, per_block = self.mode.wave_size, self.waves_per_block
        lds = Lds(self.lds_bytes, len(blocks), per_block * size, size)
        scratch = PrivateMemory(self.info.descriptor.scratch_bytes, len(order) * size)
        slot, wave = np.divmod(order, per_block)
        threads = np.arange(per_block * size, dtype=np.uint32).reshape(per_block, size)

        scalar = np.full((len(order), SCALAR_COLUMNS), POISON, np.uint32)
        exists = np.packbits(threads < math.prod(self.block), axis=1, bitorder="little")
        scalar[:, EXEC + 1] = 0
        scalar[:, EXEC : EXEC + size // 32] = exists.view(np.uint32)[wave]
        scalar[:, SCC], scalar[:, WAVE] = 1, order
        user = self._user_registers(addresses)
        scalar[:, : len(user)] = user
        self._set_system_registers(scalar, _coordinates(blocks[slot], self.grid), wave)

        registers = register_count(self.info, self.mode.generation)
        vector = np.full((registers, len(order), size), POISON, np.uint32)
        for register, ids in enumerate(self._thread_ids(threads)):
            vector[register] = ids[wave]
        return Waves(Batch(memory, lds, scratch, addresses.image, per_block), vector, scalar)

    def _user_registers(self, addresses: "Addresses") -> list[int]:
        def pointer(address: int) -> list[int]:
            return [address & 0xFFFF_FFFF, address >> 32]

        descriptor = self.info.descriptor
        offered = (
            [0, SCRATCH_APERTURE, 0, 0],  # The buffer resource of scratch.
            pointer(addresses.packet),
            pointer(0),  # The queue.
            pointer(addresses.kernarg),
            pointer(0),  # The dispatch's number.
            pointer(0),  # Flat scratch.
            [descriptor.scratch_bytes],
        )
        enabled = (
            words for bit, words in enumerate(offered) if descriptor.code_properties >> bit & 1
        )
        return [word for words in enabled for word in words]

    def _set_system_registers(self, scalar: Array, block: list[Array], wave: Array) -> None:
        rsrc2 = self.info.descriptor.rsrc2
        if self.mode.generation >= 12:
            x, y, z = block
            scalar[:, TTMP + 7 : TTMP + 10] = np.stack([y | z << 16, wave << 25, x], axis=1)
            return
        # By their bit: the block's coordinates, facts about the block, the offset into scratch.
        offered = {7: block[0], 8: block[1], 9: block[2], 10: POISON, 0: 0}
        enabled = (value for bit, value in offered.items() if rsrc2 >> bit & 1)
        for register, value in enumerate(enabled, start=rsrc2 >> 1 & 0x1F):
            scalar[:, register] = value

    def _thread_ids(self, threads: Array) -> list[Array]:
        ids = _coordinates(threads, self.block)[: (self.info.descriptor.rsrc2 >> 11 & 3) + 1]
        if self.mode.generation == 10:
            return ids
        return [np.bitwise_or.reduce([axis << 10 * at for at, axis in enumerate(ids)])]


@dataclass(frozen=True)
class Addresses:
    """Where a launch's own buffers are."""

    image: int
    kernarg: int
    packet: int


def _coordinates(linear: Array, shape: Shape) -> list[Array]:
    return [linear % shape[0], linear // shape[0] % shape[1], linear // (shape[0] * shape[1])]
