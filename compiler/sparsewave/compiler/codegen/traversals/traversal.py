"""What every traversal declares, and its view of the operation's storage operands."""

import abc
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import ClassVar

from sparsewave.bundle.chips import MAX_BLOCK_SIZE
from sparsewave.bundle.formats.tiling import SHUFFLE_REACH, Tiling
from sparsewave.compiler.codegen.evaluation import Fetched
from sparsewave.compiler.codegen.primitives.groups import Grid
from sparsewave.compiler.dialect.compute import Compute
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import Condition, cond
from sparsewave.compiler.ir.builder.values import Value, placeholder, select

ANY, INDEX, WORD, SCALAR = "integers", "one type of index, i32 or i64", "words", "an index"
"""What an operand may hold, where that is not one fixed type. A word holds any of the totals."""

CSR = {"offsets": INDEX, "columns": INDEX}
WORKSPACE = {"partials": WORD, "counters": "i32"}
SPLIT_ROWS = {"split_rows": INDEX, **WORKSPACE}


@dataclass(frozen=True, kw_only=True)
class Traversal(abc.ABC):
    """The base of every traversal.

    Its fields are settings, which the operation has as attributes.
    """

    name: ClassVar[str]
    kinds: ClassVar[tuple[str, ...]] = ("map", "reduce", "softmax")
    takes_blocks: ClassVar[bool] = False
    """Whether it reads BSR as well as CSR."""
    uses_waves: ClassVar[bool] = True

    block_size: int

    @abc.abstractmethod
    def storage(self, op: Compute) -> Mapping[str, str]:
        """Returns the storage operands that it reads besides the values, and what each holds."""

    def values_name(self, op: Compute) -> str:
        """Returns the name of the storage operand from which it reads the entries' values."""
        return "values"

    @abc.abstractmethod
    def emit(self, op: Compute, grid: Grid) -> None:
        """Builds the launches at the insertion point."""

    def objections(self, op: Compute, wave_size: int) -> Iterator[str]:
        """Yields the reasons why it cannot run `op`, each to follow the word "which"."""
        if op.kind not in self.kinds:
            yield f"does not take a computation of kind '{op.kind}'"
        if op.bsr_size is not None and not self.takes_blocks:
            yield "does not take 'bsr_size'"
        if not 1 <= self.block_size <= MAX_BLOCK_SIZE:
            yield f"needs a block size from 1 to {MAX_BLOCK_SIZE}, not {self.block_size}"
        if self.uses_waves and self.block_size % wave_size:
            yield f"needs blocks of whole waves of {wave_size}, not of {self.block_size} threads"
        yield from self._storage_objections(op)

    def _storage_objections(self, op: Compute) -> Iterator[str]:
        storage, index = op.named_storage, None
        if op.value_types and self.values_name(op) not in storage:
            yield f"reads values from the storage operand '{self.values_name(op)}'"
        word = max((types.bits(type) for type in op.total_types), default=32)
        for name, holds in self.storage(op).items():
            element = str(getattr(storage[name].type, "element_type", "")) if name in storage else 0
            index = index or (element if holds == INDEX and element in ("i32", "i64") else None)
            wanted = {ANY: element or ANY, INDEX: index, WORD: f"i{word}", SCALAR: ""}
            if element != wanted.get(holds, holds):
                yield f"needs the storage operand '{name}', holding {holds}"


@dataclass(frozen=True, kw_only=True)
class TiledTraversal(Traversal):
    """A traversal in which groups of lanes stand across the features, as `Tiling` describes."""

    lanes: int = 1
    vector: int = 1
    vectors: int = 1
    chunk: int = 1
    deep: bool = True

    @property
    def tiling(self) -> Tiling:
        return Tiling(self.lanes, self.vector, self.vectors, self.chunk, self.block_size, self.deep)

    def objections(self, op: Compute, wave_size: int) -> Iterator[str]:
        yield from super().objections(op, wave_size)
        if not op.total_types:
            yield "needs at least one term"
        limits = {"lanes": SHUFFLE_REACH, "vector": 8, "vectors": 8, "chunk": 16}
        yield from powers_of_two(self, **limits, block_size=MAX_BLOCK_SIZE)


@dataclass(frozen=True, kw_only=True)
class MultiHeadTraversal(TiledTraversal):
    """A tiled traversal in which a group's lanes may stand across several heads."""

    heads_per_group: int = 1

    @property
    def tiling(self) -> Tiling:
        return replace(super().tiling, heads_per_group=self.heads_per_group)

    def objections(self, op: Compute, wave_size: int) -> Iterator[str]:
        yield from super().objections(op, wave_size)
        yield from powers_of_two(self, heads_per_group=self.lanes)
        if self.heads_per_group > 1 and (op.kind == "map" or not op.heads):
            yield "takes 'heads_per_group' only for a reduction that has heads"


def powers_of_two(traversal: Traversal, **limits: int) -> Iterator[str]:
    """Yields an objection for each of those settings that is no power of two up to its limit."""
    for name, limit in limits.items():
        if not 0 < (number := getattr(traversal, name)) <= limit or number.bit_count() != 1:
            yield f"needs a power of two up to {limit} for '{name}', not {number}"


class Storage(dict[str, Array]):
    """The storage operands that are arrays, by name."""

    def __init__(self, op: Compute) -> None:
        named = op.named_storage.items()
        super().__init__({n: Array(v.handle) for n, v in named if not types.is_index(v.type)})

    def at(self, position: Value, is_present: Condition = None) -> Fetched:
        """Loads the value and the number of the entry at a CSR position, or zeros for padding."""

        def element(name: str) -> Value:
            array = self[name]
            if is_present is None:
                return array[position]
            return cond(is_present, lambda: array[position], placeholder(array.element))

        own = position if is_present is None else select(is_present, position, 0)
        value = element("values") if "values" in self else None
        return Fetched(value, element("entries") if "entries" in self else own)
