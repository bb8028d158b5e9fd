"""A bundle in memory: the few facts from which all of its manifest follows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from sparsewave.bundle.code_object import CodeObject, KernelInfo, read_code_object
from sparsewave.bundle.manifest.applications import AUTO, OFFSETS, ROWS, Application, Stage

INDEX_DTYPES = {"i8": "i8", "i16": "i16", "i32": "i32", "i64": "i64"}
VALUE_DTYPES = {"f16": "fp16", "bf16": "bf16", "f32": "fp32", "f64": "fp64"}
DTYPES = INDEX_DTYPES | VALUE_DTYPES
"""These tables give the manifest's word for each element type."""

TRIPLE = "amdgcn-amd-amdhsa"
TILED_MAPPING = "wave-per-row-tile"


@dataclass(frozen=True)
class Signature:
    """An application, with its types and sizes."""

    application: Application
    index_element: str
    value_element: str
    sizes: Mapping[str, int]
    """The size of each dimension. One that is absent is known only at launch."""

    def element(self, buffer: str) -> str:
        _, _, holds_indices, own = self.application.buffers[buffer]
        return own or (self.index_element if holds_indices else self.value_element)

    def shape(self, buffer: str) -> tuple[int | None, ...]:
        sizes = {**self.sizes, OFFSETS: self.sizes[ROWS] + 1} if ROWS in self.sizes else self.sizes
        dimensions = self.application.buffers[buffer].dimensions
        return tuple(sizes.get(each) if isinstance(each, str) else each for each in dimensions)


class GridFormula(NamedTuple):
    """Work-items along x, in the one form that lrrt evaluates."""

    divisor: int
    multiplier: int

    def __str__(self) -> str:
        return f"ceil_div(n, {self.divisor}) * {self.multiplier}"

    def work_items(self, n: int) -> int:
        return -(-n // self.divisor) * self.multiplier


@dataclass(frozen=True)
class BundledKernel:
    signature: Signature
    stage: Stage
    mapping: str
    tile_size: int
    symbol: str
    path: str
    """The path of its code object within the folder."""
    code: bytes
    rows_per_block: int = 1
    panels: int = 1
    """Under the mapping `auto`, these count the rows of a block, and the blocks of a row."""

    @cached_property
    def code_object(self) -> CodeObject:
        return read_code_object(self.code)

    @property
    def info(self) -> KernelInfo:
        return self.code_object.kernel(self.symbol)

    @property
    def block_size(self) -> int:
        return self.info.max_flat_workgroup_size

    @property
    def group_size(self) -> int:
        """Returns the size of the cooperative group that shares an item of work."""
        sizes = {
            "thread": 1,
            "wave": self.info.wave_size,
            "block": self.block_size,
            AUTO: self.info.wave_size,
        }
        return sizes[self.mapping.partition("-")[0]]

    @property
    def counts_elements(self) -> bool:
        """Returns whether n is the output's elements, and not its rows."""
        return self.mapping == "thread-per-output"

    @property
    def n(self) -> int | None:
        """Returns the n that a launch must pass, or None if the manifest does not say."""
        rows = self.signature.sizes.get(ROWS)
        if rows is None or not self.counts_elements:
            return rows
        return None if self._width is None else rows * self._width

    @property
    def grid(self) -> GridFormula:
        """Returns the fewest whole rows that fill whole blocks, and the work-items that they take.

        The last such group may reach past the output. Its spare blocks do nothing.
        """
        if self.mapping == AUTO:
            return GridFormula(self.rows_per_block, self.panels * self.block_size)
        tiles = -(-(self._width or 1) // self.tile_size) if self.mapping == TILED_MAPPING else 1
        groups = self.block_size // self.group_size
        common = math.gcd(groups, tiles)
        return GridFormula(groups // common, tiles // common * self.block_size)

    @property
    def _width(self) -> int | None:
        return self.signature.shape("output")[-1]


@dataclass(frozen=True)
class Contents:
    signature: Signature
    kernels: tuple[BundledKernel, ...]
    """The bundle's kernels, in launch order."""

    @property
    def chip(self) -> str:
        return self.kernels[0].code_object.chip
