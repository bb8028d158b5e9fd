"""The kernels of the path with no plan, and the choices that sizes alone allow."""

from collections.abc import Iterator, Sequence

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
_BUSY_THREADS = 100_000
"""Tiles grow only once there are about enough threads for a large GPU."""
HEADROOM = 2 * _BLOCK_SIZE * max(_LONGEST_STRETCHES.values())
"""How far past the rows and entries together a kernel may count, in the indices' type."""

_CHECK_BLOCK_SIZE = 256
_MOST_CHECK_BLOCKS = 2048
"""Their verdicts, a byte each, must fit in a page of the host's."""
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
    return Request("check_csr", operands, target, {"block_size": _CHECK_BLOCK_SIZE})


def spmm_request(types: Types, tiling: Tiling, target: Target) -> Request:
    accumulator = accumulator_of(types.value)
    operands = (
        *csr_operands(types),
        Operand("b", types.value, (None, None)),
        *(scalar(name, accumulator) for name in ("alpha", "beta")),
        Operand("c", types.value, (None, None)),
        scalar("tile_steps", "index"),
        Operand("tickets", "i32"),
        Operand("partials", accumulator),
    )
    settings = {name: getattr(tiling, name) for name in ("lanes", "vector", "chunk", "block_size")}
    return Request("merged_spmm", operands, target, settings)


def catalog(target: Target, values: Sequence[str] = ("f32", "f64")) -> Iterator[Request]:
    """Every request that this package can make for those types of values."""
    for index in INDICES:
        yield check_request(index, target)
        for value in values:
            vectors = 1, WIDEST_ACCESS // dtype_of(value).itemsize
            tilings = (_tiling(lanes, vector) for lanes in _LANES for vector in vectors)
            yield from (spmm_request(Types(value, index), each, target) for each in tilings)


def _tiling(lanes: int, vector: int) -> Tiling:
    return Tiling(lanes, vector, 1, _CHUNK, _BLOCK_SIZE)
