"""The registers of many waves that stand at the same instruction."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from sparsewave.runtime.emulator.memory.buffers import Memory
from sparsewave.runtime.emulator.memory.local import Lds, PrivateMemory
from sparsewave.runtime.emulator.memory.storage import EVERY, Array, Selection

# Columns of the scalar file. Up to EXEC they follow the instruction encoding.
FLAT_SCRATCH = 102
VCC = 106
TTMP = 108
M0 = 124
EXEC = 126
SCC = 128
WAVE = 129
"""Not a register: the wave's number in its batch."""
SCALAR_COLUMNS = 130


@dataclass(frozen=True)
class Batch:
    """What the blocks that run together can reach."""

    memory: Memory
    lds: Lds
    scratch: PrivateMemory
    image_address: int
    waves_per_block: int


class Waves:
    """`vector` is indexed by register, wave and lane; `scalar` by wave and register."""

    def __init__(self, batch: Batch, vector: Array, scalar: Array) -> None:
        self.batch = batch
        self.vector = vector
        self.scalar = scalar
        self.scalar_pairs = scalar.view(np.uint64)
        self.shape = vector.shape[1:]
        self.flat = vector.reshape(len(vector), -1)
        """`vector`, with the lanes of all waves in a row."""
        self._active: ActiveLanes | None = None

    def __len__(self) -> int:
        return len(self.scalar)

    @property
    def active(self) -> "ActiveLanes":
        if self._active is None:
            self._active = ActiveLanes(self.lane_mask(EXEC))
        return self._active

    def exec_changed(self) -> None:
        self._active = None

    def lane_mask(self, register: int) -> Array:
        """A scalar register, or a pair, as one boolean a lane."""
        words = self.scalar[:, register : register + self.shape[1] // 32]
        bits = np.unpackbits(words.view(np.uint8).ravel(), bitorder="little")
        return bits.view(bool).reshape(self.shape)

    def blocks(self) -> Array:
        """Each wave's block in the batch."""
        return self.scalar[:, WAVE] // self.batch.waves_per_block

    def threads(self) -> Array:
        """Each active lane's thread in the batch."""
        size = self.shape[1]
        first = self.scalar[:, WAVE, None].astype(np.int64) * size
        threads: Array = (first + np.arange(size)).ravel()[self.active.lanes]
        return threads

    def select(self, chosen: Array) -> "Waves":
        return Waves(self.batch, self.vector.compress(chosen, axis=1), self.scalar[chosen])

    @staticmethod
    def join(groups: Sequence["Waves"]) -> "Waves":
        if len(groups) == 1:
            return groups[0]
        vector = np.concatenate([group.vector for group in groups], axis=1)
        return Waves(groups[0].batch, vector, np.concatenate([group.scalar for group in groups]))


class ActiveLanes:
    """EXEC, in the forms that NumPy takes fastest."""

    def __init__(self, mask: Array) -> None:
        self.mask = mask
        self.count = np.count_nonzero(mask)
        full = self.count == mask.size
        self.where: Array | bool = True if full else mask
        self._lanes: Selection | None = EVERY if full else None

    @property
    def lanes(self) -> Selection:
        """Their places in a row of `Waves.flat`."""
        if self._lanes is None:
            self._lanes = self.mask.ravel().nonzero()[0]
        return self._lanes

    def spread(self, per_wave: Array) -> Array:
        """Hands each active lane its wave's value."""
        if len(per_wave) == 1:
            return per_wave.repeat(self.count)
        size = self.mask.shape[1]
        return (
            per_wave.repeat(size) if isinstance(self.lanes, slice) else per_wave[self.lanes // size]
        )


Operation = Callable[[Waves], None]
