"""Validates CSR arrays on their device, in little more time than a launch takes."""

import functools
import mmap
from collections.abc import Iterator

import numpy as np

from sparsewave.bundle.chips import Target
from sparsewave.bundle.formats.validation import DEPTH, INVALID, PENDING, VALID, VERSION
from sparsewave.bundle.request import Operand, Request, scalar
from sparsewave.runtime.arrays import DeviceArray, Layout
from sparsewave.runtime.devices import DeviceError
from sparsewave.runtime.execution.queues import Queue
from sparsewave.runtime.kernels.source import LazySource

INDICES = ("i32", "i64")

_BLOCK_SIZE = 512
_TILE = _BLOCK_SIZE * DEPTH
_MOST_BLOCKS = 512
"""Each block's status is a write to the host, and takes nanoseconds."""
_PENDING, _VALID = bytes([PENDING]), bytes([VALID])
_POLLS = range(1000)
"""Enough for most matrices on an idle stream. The driver's wait ends microseconds later."""


class Validator:
    """One queue's. Hold the queue's lock from `start` until `longest_row` returns."""

    def __init__(self, queue: Queue) -> None:
        self._queue, self._running_blocks = queue, 0
        self._requests = dict(zip(INDICES, catalog(queue.device.target), strict=True))
        # The statuses are on the host, which saves a copy; in a page of their own, which is pinned.
        self._page = mmap.mmap(-1, mmap.PAGESIZE)
        page = np.frombuffer(self._page, np.int8)
        layout = Layout(queue.device, page.dtype, page.shape, (1,))
        self._statuses = DeviceArray(layout, queue.device.register(page), page)

    def start(
        self,
        offsets: DeviceArray,
        columns: DeviceArray,
        index: str,
        count: int,
        kernels: LazySource,
    ) -> None:
        """Asks whether arrays of the type `index` make a matrix with `count` columns."""
        queue = self._queue
        launcher = queue.launcher(self._requests[index], kernels)
        if self._running_blocks:  # An interrupted check's statuses must not pass for this one's.
            queue.device.synchronize(queue.stream)
        tiles = offsets.layout.shape[0] // _TILE + columns.layout.shape[0] // _TILE + 2
        self._running_blocks = blocks = min(tiles, _MOST_BLOCKS)
        self._page[:blocks] = _PENDING * blocks
        operands = {
            "offsets": offsets,
            "columns": columns,
            "column_count": count,
            "blocks": blocks,
            "statuses": self._statuses,
        }
        launcher.launch(operands, queue.stream)

    def longest_row(self) -> int | None:
        """Waits for the answer: that length, rounded up to a power of two, or None for a fault."""
        page, blocks, device = self._page, self._running_blocks, self._queue.device
        for _ in _POLLS:
            if page.find(_PENDING, 0, blocks) < 0:
                break
        else:
            device.synchronize(self._queue.stream)
            if page.find(_PENDING, 0, blocks) >= 0:
                raise DeviceError(f"{device} did not run the check of the matrix's arrays")
        self._running_blocks = 0
        # Most blocks see no offsets, and dropping their statuses is faster than comparing them.
        worst = max(page[:blocks].translate(None, _VALID) or _VALID)
        return None if worst == INVALID else 1 << worst - VALID


validator_of = functools.cache(Validator)


def catalog(target: Target) -> Iterator[Request]:
    """Yields the request for each of `INDICES`."""
    for index in INDICES:
        operands = (
            *(Operand(name, index) for name in ("offsets", "columns")),
            *(scalar(name, "index") for name in ("column_count", "blocks")),
            Operand("statuses", "i8"),
        )
        settings = {"block_size": _BLOCK_SIZE}
        yield Request("check_csr", operands, target, settings, layout_version=VERSION)
