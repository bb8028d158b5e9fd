"""The kernels of the path with no plan, and the choices that sizes alone allow."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

from sparsewave.bundle.chips import Target
from sparsewave.bundle.elements import accumulator_of, dtype_of
from sparsewave.bundle.layouts import verdicts
from sparsewave.bundle.layouts.segments import WIDEST_ACCESS, Tiling
from sparsewave.bundle.request import Operand, Request, scalar
from sparsewave.runtime.planning.named import csr_operands
from sparsewave.runtime.planning.plan import Types

INDICES = ("i32", "i64")
_LONGEST_STRETCHES = {1: 16, 2: 16, 8: 64, 32: 128}
_LANES = tuple(_LONGEST_STRETCHES)
"""Those in between would gain little, and each is a kernel for every pair of types."""
_BLOCK_SIZE, _CHUNK = 256, 4
_ROWWISE_CHUNK = 2
"""More would take registers, and so leave fewer rows in flight."""
_BUSY_THREADS = 100_000
"""Tiles grow only once there are about enough threads for a large GPU."""
HEADROOM = 2 * _BLOCK_SIZE * max(_LONGEST_STRETCHES.values())
"""How far past the rows and entries together a kernel may count, in the indices' type."""

_RESIDENT_THREADS = 2**18
_MOST_THREADS = 2**31
"""Well within the 32 bits in which AMD's hardware counts a grid's."""
_BRIEF_WALK = 32
"""Entries that a group adds up in about the time of the merge path's searches."""
_EVEN_ROWS = 6
"""The longest row over the mean, up to which waiting for it costs less than sharing it out."""
_LEAST_FILLING = 4
"""Rows that keep less than this part of the chip busy are better shared out."""
_COALESCING_LANES, _ENTRIES_A_LANE = 8, 4
"""A team has that many lanes if rows are long enough, so that it reads whole sectors of them."""

_CHECK_BLOCK_SIZE = 512
_MOST_CHECK_BLOCKS = 512
"""Each verdict is a write to the host, and takes nanoseconds."""
_CHECK_TILE = _CHECK_BLOCK_SIZE * verdicts.DEPTH


class Cuts:
    """Where the merge path is cut into tiles, for one tiling and width.

    Long tiles spread the cost of finding where they start. But each group reads its own cache
    lines, and short stretches keep the groups of a block close.
    """

    def __init__(self, tiling: Tiling, width: int) -> None:
        lanes, groups = tiling.lanes, tiling.groups_per_block
        self._shortest = groups * _CHUNK
        self._longest = groups * _LONGEST_STRETCHES[lanes]
        self._lanes_of_tile = lanes * tiling.panels_across(width)

    def of(self, steps: int) -> tuple[int, int]:
        """The steps between two cuts, and the tickets that the tiles need."""
        chunks = steps * self._lanes_of_tile // (_BUSY_THREADS * _CHUNK) + 1
        tile_steps = min(chunks * self._shortest, self._longest)
        return tile_steps, (steps // tile_steps + 1) * self._lanes_of_tile


class Teams:
    """How many groups share each row, for one tiling and width."""

    def __init__(self, tiling: Tiling, width: int) -> None:
        self._lanes, self._groups = tiling.lanes, tiling.groups_per_block
        lanes_of_row = tiling.lanes * tiling.panels_across(width)
        self._resident, self._most = (
            _RESIDENT_THREADS // lanes_of_row,
            _MOST_THREADS // lanes_of_row,
        )

    def of(self, rows: int, entries: int, longest: int) -> tuple[int, int] | None:
        """Their logarithm, and the blocks for all rows. None if the merge path suits better."""
        mean, to_fill = entries // rows, self._resident // rows
        to_coalesce = min(mean // _ENTRIES_A_LANE, _COALESCING_LANES) // self._lanes
        level = max(min(to_fill, longest >> 1, self._groups), to_coalesce, 1).bit_length() - 1
        is_even = longest <= _EVEN_ROWS * mean and to_fill >> level < _LEAST_FILLING
        if (is_even or longest >> level <= _BRIEF_WALK) and rows << level <= self._most:
            return level, -((-rows << level) // self._groups)
        return None


def tiling_for(itemsize: int, width: int, aligned: bool) -> Tiling:
    widest = WIDEST_ACCESS // itemsize
    vector = widest if aligned and width % widest == 0 else 1
    return _tiling(next((n for n in _LANES if n * vector >= width), _LANES[-1]), vector)


def check_blocks(offsets: int, columns: int) -> int:
    blocks = offsets // _CHECK_TILE + columns // _CHECK_TILE + 2
    return min(_MOST_CHECK_BLOCKS, blocks)


def check_request(index: str, target: Target) -> Request:
    operands = (
        *(Operand(name, index) for name in ("offsets", "columns")),
        *(scalar(name, "index") for name in ("column_count", "blocks")),
        Operand("verdicts", "i8"),
    )
    settings = {"block_size": _CHECK_BLOCK_SIZE}
    return Request("check_csr", operands, target, settings, layout_version=verdicts.VERSION)


def merged_request(types: Types, tiling: Tiling, target: Target) -> Request:
    workspace = Operand("tickets", "i32"), Operand("partials", accumulator_of(types.value))
    return _request("merged_spmm", types, tiling, target, scalar("tile_steps", "index"), *workspace)


def rowwise_request(types: Types, tiling: Tiling, target: Target) -> Request:
    tiling = replace(tiling, chunk=_ROWWISE_CHUNK)
    teams = (scalar(name, "index") for name in ("team_level", "row_blocks"))
    return _request("rowwise_spmm", types, tiling, target, *teams)


REQUESTS = merged_request, rowwise_request


def catalog(target: Target, values: Sequence[str] = ("f32", "f64")) -> Iterator[Request]:
    """Every request that this package can make for those types of values."""
    for index in INDICES:
        yield check_request(index, target)
        for value in values:
            vectors = 1, WIDEST_ACCESS // dtype_of(value).itemsize
            for lanes, vector, request in product(_LANES, vectors, REQUESTS):
                yield request(Types(value, index), _tiling(lanes, vector), target)


def _tiling(lanes: int, vector: int) -> Tiling:
    return Tiling(lanes, vector, 1, _CHUNK, _BLOCK_SIZE)


def _request(name: str, types: Types, tiling: Tiling, target: Target, *own: Operand) -> Request:
    operands = (
        *csr_operands(types),
        Operand("b", types.value, (None, None)),
        *(scalar(name, accumulator_of(types.value)) for name in ("alpha", "beta")),
        Operand("c", types.value, (None, None)),
        *own,
    )
    settings = {name: getattr(tiling, name) for name in ("lanes", "vector", "chunk", "block_size")}
    return Request(name, operands, target, settings)
