"""The kernels of the path with no plan, and the choices that sizes alone allow."""

import functools
from collections.abc import Iterator, Sequence

from sparsewave.bundle.chips import Target
from sparsewave.bundle.elements import accumulator_of, dtype_of
from sparsewave.bundle.layouts.segments import WIDEST_ACCESS, Tiling
from sparsewave.bundle.request import Operand, Request, scalar
from sparsewave.runtime.planning.named import csr_operands
from sparsewave.runtime.planning.plan import Types

INDICES = ("i32", "i64")
_LANES = (1, 2, 8, 32)
"""Those in between would gain little, and each is a kernel for every pair of types."""
_BLOCK_SIZE, _CHUNK = 256, 4
_BUSY_THREADS = 2**17
"""Stretches grow only once there are about enough threads for a large GPU."""
_SHORTEST_STRETCH, _LONGEST_STRETCH = 8, 256
HEADROOM = 2 * _BLOCK_SIZE * _LONGEST_STRETCH
"""How far past the rows and entries together a kernel may count, in the indices' type."""


@functools.lru_cache
def tiling_for(itemsize: int, width: int, aligned: bool) -> Tiling:
    widest = WIDEST_ACCESS // itemsize
    vector = widest if aligned and width % widest == 0 else 1
    return _tiling(next((n for n in _LANES if n * vector >= width), _LANES[-1]), vector)


def stretch_for(steps: int, lanes: int, panels: int) -> int:
    """Long ones spread the cost of finding where they start.

    But each group reads its own cache lines, so the many groups of a narrow tiling stay close.
    """
    filling = -(-steps * lanes * panels // (_BUSY_THREADS * _CHUNK)) * _CHUNK
    return max(_SHORTEST_STRETCH, min(filling, 16 * lanes, _LONGEST_STRETCH))


def check_request(index: str, target: Target) -> Request:
    structure = Operand("offsets", index), Operand("columns", index)
    operands = (*structure, scalar("column_count", "index"), Operand("verdict", "i32"))
    return Request("check_csr", operands, target)


def spmm_request(types: Types, tiling: Tiling, target: Target) -> Request:
    accumulator = accumulator_of(types.value)
    operands = (
        *csr_operands(types),
        Operand("b", types.value, (None, None)),
        *(scalar(name, accumulator) for name in ("alpha", "beta")),
        Operand("c", types.value, (None, None)),
        scalar("stretch", "index"),
        Operand("first_rows", types.index),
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
