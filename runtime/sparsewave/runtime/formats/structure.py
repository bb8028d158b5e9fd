"""What planning knows of a sparsity pattern."""

import weakref
from collections.abc import Callable, Hashable
from functools import cached_property

import numpy as np

from sparsewave.bundle.chips import Target
from sparsewave.runtime.execution.plan import Integers, Packing
from sparsewave.runtime.matrices.csr import Csr


class Outline:
    """A pattern's sizes, which are all that is known of one that stays on its device."""

    def __init__(self, shape: tuple[int, int], nnz: int, longest_row: int, target: Target) -> None:
        self.shape, self.nnz, self.longest_row, self.target = shape, nnz, longest_row, target


class Structure(Outline):
    """A pattern on the host, from which any format can be packed."""

    def __init__(self, csr: Csr, target: Target, is_renumbered: bool = False) -> None:
        """The entries of a renumbered pattern count in the order in which they were given."""
        super().__init__(csr.shape, csr.nnz, int(np.diff(csr.offsets).max(initial=0)), target)
        self.csr, self.is_renumbered = csr, is_renumbered
        self._packings = weakref.WeakValueDictionary[Hashable, Packing]()

    @cached_property
    def entries(self) -> Integers:
        """The number of the entry at each CSR position."""
        slots = self.csr.slots if self.is_renumbered else None
        return (
            np.arange(self.nnz, dtype=self.csr.columns.dtype) if slots is None else inverse(slots)
        )

    def packed(self, key: Hashable, pack: Callable[[], Packing]) -> Packing:
        """Returns the packing that `key` names. Plans share one for as long as any has it."""
        return self._packings.get(key) or self._packings.setdefault(key, pack())


def inverse(permutation: Integers) -> Integers:
    result = np.empty_like(permutation)
    result[permutation] = np.arange(len(permutation), dtype=permutation.dtype)
    return result
