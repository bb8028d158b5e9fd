"""Packs a structure into the SELL of `sparsewave.bundle.formats.sell`."""

from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

from sparsewave.bundle.formats.sell import HASH_LIMIT, HEADER_FIELDS, SellKernel
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.execution.plan import Packing
from sparsewave.runtime.execution.routines import Routine
from sparsewave.runtime.formats.schedule import Settings, settings_of
from sparsewave.runtime.formats.split_rows import RowParts
from sparsewave.runtime.formats.structure import Structure

_MEMBERS = "offsets part_rows split_rows rows: I[:]", "depth: index"
_PATTERNS = "slices patterns: I[:]", "shapes: i16[:]"

_KEY_ROWS = Routine("key_rows_by_length", "offsets: I[:]", "window longest: index", "keys: i64[:]")
_MARK_SLICES = Routine(
    "mark_slices", *_MEMBERS, "keys slice_counts step_counts: i64[:]", "longest: index"
)
_FILL_SLICES = Routine(
    "fill_slices",
    *_MEMBERS,
    *_PATTERNS,
    "numbers first_steps hashes: i64[:]",
    "columns order: I[:]",
)
_MATCH_PATTERNS = Routine(
    "match_patterns", *_PATTERNS, "hashes near_counts far_counts: i64[:]", "by_hash owners: I[:]"
)
_POOL_PATTERNS = Routine(
    "pool_patterns",
    *_PATTERNS,
    "near_starts far_starts: i64[:]",
    "owners far_patterns: I[:]",
    "near_patterns: i16[:]",
)


@dataclass(frozen=True)
class SellFormat:
    kernel: SellKernel
    depth: int
    """The most entries that a lane takes."""
    window: int
    """Rows are sorted by length among this many, or a wave's if those are more."""
    name: ClassVar[str] = "slices"
    """As users and tuning records call it."""

    @property
    def in_flight(self) -> int:
        return self.kernel.batch

    def settings(self) -> Settings:
        return settings_of(self.kernel, depth=self.depth, window=self.window)

    def in_blocks_of(self, threads: int) -> "SellFormat":
        return replace(self, kernel=replace(self.kernel, block_size=threads))

    def slot_count(self, structure: Structure) -> int:
        return self._cut(structure).step_count * structure.target.wave_size

    def pack(self, structure: Structure, columns: DeviceArray) -> Packing:
        setup, index, cut = structure.setup, structure.index, self._cut(structure)
        count, slots = cut.slice_count, self.slot_count(structure)
        arrays = {
            "slices": setup.empty(count * HEADER_FIELDS, index),
            "shapes": setup.empty(count, "i16"),
        }
        patterns = setup.empty(slots + count * structure.target.wave_size, index)
        order, hashes = setup.empty(slots, index), setup.empty(count)
        known = {"offsets": structure.offsets, "columns": columns, "depth": self.depth}
        known |= cut._asdict() | cut.parts._asdict()
        setup.run(_FILL_SLICES, **known, **arrays, patterns=patterns, order=order, hashes=hashes)

        pools = _pooled(structure, hashes, **arrays, patterns=patterns)
        mostly_shared = 2 * sum(pool.shape[0] for pool in pools.values()) < slots
        arrays |= pools | {"split_rows": cut.parts.split_rows}
        return Packing(arrays, order, cut.parts.total, is_compact=mostly_shared)

    def _cut(self, structure: Structure) -> "_Slicing":
        window = max(self.window, structure.target.wave_size)  # No slice spans two windows.
        return structure.analysis(self, lambda: _Slicing.of(structure, self.depth, window))


class _Slicing(NamedTuple):
    """Which entries each slice takes. A member is a part of a row, or else one of `rows`."""

    parts: RowParts
    rows: DeviceArray
    numbers: DeviceArray
    """For each member, the slices that start before it."""
    first_steps: DeviceArray
    """For each member, the steps of those slices."""
    slice_count: int
    step_count: int

    @staticmethod
    def of(structure: Structure, depth: int, window: int) -> "_Slicing":
        """Each row gets the fewest lanes that leave none more than `depth` entries.

        Rows are sorted by length within each `window` of them, so that a slice's are alike.
        """
        setup = structure.setup
        count = structure.shape[0]
        capacity = structure.target.wave_size * depth
        parts, longest = RowParts.cut(structure, capacity), min(structure.longest_row, capacity)
        known = {
            "offsets": structure.offsets,
            "depth": depth,
            "longest": longest,
            **parts._asdict(),
        }
        keys = setup.empty(count)
        setup.run(_KEY_ROWS, **known, window=window, keys=keys)
        keys, rows = setup.sort(keys, -(-count // window) * (longest + 1) + 1, structure.index)
        slices, steps = (setup.counts(parts.total + count) for _ in range(2))
        setup.run(
            _MARK_SLICES, **known, keys=keys, rows=rows, slice_counts=slices, step_counts=steps
        )
        return _Slicing(parts, rows, slices, steps, setup.total(slices), setup.total(steps))


def _pooled(
    structure: Structure, hashes: DeviceArray, **known: DeviceArray
) -> dict[str, DeviceArray]:
    """Returns the distinct patterns in the order of their first use, and points slices at them."""
    setup, index, (count,) = structure.setup, structure.index, hashes.shape
    hashes, by_hash = setup.sort(hashes, HASH_LIMIT, index)
    near, far, known["owners"] = setup.counts(count), setup.counts(count), setup.empty(count, index)
    setup.run(
        _MATCH_PATTERNS, **known, hashes=hashes, by_hash=by_hash, near_counts=near, far_counts=far
    )
    pools = {
        "near_patterns": setup.empty(setup.total(near) * structure.target.wave_size, "i16"),
        "far_patterns": setup.empty(setup.total(far) * structure.target.wave_size, index),
    }
    setup.run(_POOL_PATTERNS, **known, **pools, near_starts=near, far_starts=far)
    return pools
