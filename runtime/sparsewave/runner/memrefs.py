"""Memrefs, as compiled code hands them over."""

import ctypes
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

_FIXED_FIELDS = 3
"""The allocated pointer, the aligned pointer and the offset. Sizes and strides follow."""


def bytes_at(address: int, nbytes: int) -> NDArray[np.uint8]:
    """Host memory, in place."""
    return np.frombuffer((ctypes.c_uint8 * nbytes).from_address(address), np.uint8)


@dataclass(frozen=True)
class MemrefDescriptor:
    base: int
    """The aligned pointer. The rest counts in elements."""
    offset: int
    sizes: list[int]
    strides: list[int]

    @classmethod
    def ranked(cls, rank: int, descriptor: int) -> Self:
        fields = (ctypes.c_int64 * (_FIXED_FIELDS + 2 * rank)).from_address(descriptor)
        _, base, offset, *shape = fields
        return cls(base, offset, shape[:rank], shape[rank:])

    @classmethod
    def unranked(cls, pair: int) -> Self:
        """From the address of a rank and a descriptor's address."""
        return cls.ranked(*(ctypes.c_int64 * 2).from_address(pair))

    @property
    def extent(self) -> int:
        """How many elements lie from `base` to the last one that it reaches."""
        if 0 in self.sizes:
            return 0
        axes = zip(self.sizes, self.strides, strict=True)
        return self.offset + 1 + sum(max((size - 1) * stride, 0) for size, stride in axes)

    def elements(self, dtype: np.dtype[Any]) -> NDArray[Any]:
        if self.extent == 0:
            return np.empty(self.sizes, dtype)
        width = dtype.itemsize
        memory = bytes_at(self.base, self.extent * width)
        strides = [stride * width for stride in self.strides]
        return np.ndarray(self.sizes, dtype, memory, self.offset * width, strides)
