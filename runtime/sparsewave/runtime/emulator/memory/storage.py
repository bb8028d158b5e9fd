"""Bytes that many lanes load, store and update at once."""

import enum
import mmap
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Selection = Array | slice

POISON = 0x7FFB_7FFB
"""A NaN in every float type, and as an index far outside any likely buffer."""

EVERY = slice(None)
_PAGE = 1 << 16
_LARGEST_EAGER = 1 << 24
_MAP_NORESERVE = 0x4000


class AccessKind(enum.Enum):
    READ = "read"
    WRITE = "write"
    ATOMIC = "atomic update"


class ByteStorage:
    """Bytes, addressed by arrays of offsets that the caller has checked."""

    def __init__(self, data: Array) -> None:
        self.data = data
        self._windows: dict[int, Array] = {}

    def load(self, offsets: Array, size: int) -> Array:
        """One item of `size` bytes an offset."""
        items: Array = self._window(size)[offsets]
        return items

    def store(self, offsets: Array, items: Array) -> None:
        window = self._window(items.itemsize)
        window[offsets] = items.view(window.dtype)

    def span(self, start: int, size: int) -> Array:
        return self.data[start : start + size]

    def update(self, offsets: Array, combine: Callable[..., Array], operand: Array) -> Array:
        """Applies `combine(old, operand)` one lane after another; returns what each lane found."""
        places, place_of, counts = np.unique(offsets, return_inverse=True, return_counts=True)
        current = self.load(places, operand.itemsize).view(operand.dtype)
        found = np.empty_like(operand)
        queue, heads = np.argsort(place_of, kind="stable"), np.cumsum(counts) - counts
        contended = np.arange(len(places))
        for turn in range(counts.max()):
            contended = contended[counts[contended] > turn]
            lanes = queue[heads[contended] + turn]
            found[lanes] = old = current[contended]
            current[contended] = combine(old, operand[lanes])
        self.store(places, current)
        return found

    def compare_and_swap(self, offsets: Array, new: Array, expected: Array) -> Array:
        """Lets one lane an address succeed at a time, so a crowd that fails costs one round."""
        found = np.empty_like(new)
        waiting = np.arange(len(offsets))
        while True:
            found[waiting] = self.load(offsets[waiting], new.itemsize)
            waiting = waiting[found[waiting] == expected[waiting]]
            if not len(waiting):
                return found
            places, winners = np.unique(offsets[waiting], return_index=True)
            self.store(places, new[waiting[winners]])
            waiting = np.delete(waiting, winners)

    def _window(self, size: int) -> Array:
        """A view whose item `i` is the `size` bytes from byte `i` on, aligned or not."""
        if size not in self._windows:
            dtype = f"u{size}" if size in (1, 2, 4, 8) else f"V{size}"
            count = len(self.data) - size + 1
            self._windows[size] = np.ndarray((count,), dtype, self.data, strides=(1,))
        return self._windows[size]


class _LazyStorage(ByteStorage):
    """Storage whose pages are mapped, and poisoned, when they are first touched."""

    def __init__(self, size: int) -> None:
        count = size // _PAGE + 1
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE
        data = np.frombuffer(mmap.mmap(-1, count * _PAGE, flags), np.uint8)
        super().__init__(data[:size])
        self._pages = data.view(np.uint32).reshape(count, -1)
        self._touched = np.zeros(count, bool)

    def load(self, offsets: Array, size: int) -> Array:
        self._touch(np.concatenate([offsets, offsets + (size - 1)]) // _PAGE)
        return super().load(offsets, size)

    def store(self, offsets: Array, items: Array) -> None:
        self._touch(np.concatenate([offsets, offsets + (items.itemsize - 1)]) // _PAGE)
        super().store(offsets, items)

    def span(self, start: int, size: int) -> Array:
        self._touch(np.arange(start // _PAGE, (start + size) // _PAGE + 1))
        return super().span(start, size)

    def _touch(self, pages: Array) -> None:
        fresh = np.unique(pages[~self._touched[pages]])
        self._pages[fresh] = POISON
        self._touched[fresh] = True


def poisoned(size: int) -> ByteStorage:
    if size > _LARGEST_EAGER:
        return _LazyStorage(size)
    return ByteStorage(np.full(size // 4 + 1, POISON, np.uint32).view(np.uint8)[:size])


class Piece(NamedTuple):
    """The part of one instruction's accesses that falls into one storage."""

    storage: ByteStorage
    offsets: Array
    chosen: Selection = EVERY
    """Which of the accesses these are."""
