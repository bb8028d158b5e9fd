"""The memory that lives as long as a block: its LDS, and its threads' scratch.

Both take `threads`, each access's thread numbered through a whole batch of blocks, and blocks
padded to whole waves.
"""

import numpy as np

from sparsewave.runtime.emulator.errors import EmulationError
from sparsewave.runtime.emulator.memory.storage import (
    AccessKind,
    Array,
    ByteStorage,
    Piece,
    poisoned,
)

# The upper 32 bits of the flat addresses that lead to each.
LDS_APERTURE = 1
SCRATCH_APERTURE = 2

# Who has used a byte of LDS since the last barrier: one wave's number from 1 up, or one of these.
_NOBODY = 0
_SEVERAL = 0xFF


class PrivateMemory:
    def __init__(self, size: int, threads: int) -> None:
        self._size = size
        self._storage = poisoned(size * threads)

    def resolve(
        self, addresses: Array, threads: Array, size: int, access: AccessKind
    ) -> list[Piece]:
        _check_bounds(addresses, size, access, self._size, "scratch")
        return [Piece(self._storage, threads * self._size + addresses)]


class Lds:
    """Remembers who touched each byte, and so finds races whatever order the waves run in."""

    def __init__(self, size: int, blocks: int, threads_per_block: int, wave_size: int) -> None:
        self._size = size
        self._threads_per_block = threads_per_block
        self._wave_size = wave_size
        self._storage = poisoned(size * blocks)
        self._written = ByteStorage(np.zeros(size * blocks, np.uint8))
        self._history = np.zeros((len(AccessKind), blocks, size), np.uint8)
        self._users = {
            access: ByteStorage(users.reshape(-1))
            for access, users in zip(AccessKind, self._history, strict=True)
        }

    def resolve(
        self, addresses: Array, threads: Array, size: int, access: AccessKind
    ) -> list[Piece]:
        _check_bounds(addresses, size, access, self._size, "LDS")
        blocks, within = np.divmod(threads, self._threads_per_block)
        offsets = blocks * self._size + addresses
        waves = (within // self._wave_size + 1).astype(np.uint8).repeat(size)
        if access is AccessKind.WRITE:
            self._written.store(offsets, waves.view(f"V{size}"))
        elif not (written := self._written.load(offsets, size).view(np.uint8)).all():
            address = addresses[written.argmin() // size]
            raise EmulationError(
                f"the {access.value} at {address} is of LDS that was never written"
            )
        self._record(offsets, waves, size, access)
        for other in AccessKind:
            if other is access and access is not AccessKind.WRITE:
                continue
            users = self._users[other].load(offsets, size).view(np.uint8)
            if (racing := (users != _NOBODY) & (users != waves)).any():
                first = racing.argmax()
                raise EmulationError(
                    f"LDS race: no barrier separates wave {waves[first] - 1}'s {access.value} at "
                    f"{addresses[first // size]} from another wave's {other.value}"
                )
        return [Piece(self._storage, offsets)]

    def pass_barrier(self, blocks: Array) -> None:
        self._history[:, blocks] = _NOBODY

    def _record(self, offsets: Array, waves: Array, size: int, access: AccessKind) -> None:
        users = self._users[access]
        before = users.load(offsets, size).view(np.uint8)
        users.store(offsets, waves.view(f"V{size}"))
        # Of the waves that meet at a byte in this very instruction, only one has left its number.
        after = users.load(offsets, size).view(np.uint8)
        shared = np.flatnonzero((after != waves) | ((before != _NOBODY) & (before != waves)))
        users.data[offsets[shared // size] + shared % size] = _SEVERAL


def _check_bounds(addresses: Array, size: int, access: AccessKind, limit: int, space: str) -> None:
    for address in (int(addresses.min()), int(addresses.max())):
        if not 0 <= address <= limit - size:
            raise EmulationError(
                f"the {access.value} of {size} bytes at {address} is outside "
                f"the kernel's {limit} bytes of {space}"
            )
