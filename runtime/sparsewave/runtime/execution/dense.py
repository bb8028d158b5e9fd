"""The dense kernels with which the runtime moves data about on a device."""

import functools
from collections.abc import Iterator

from sparsewave.bundle.chips import Target
from sparsewave.bundle.elements import FLOATS, accumulator_of, element_of
from sparsewave.bundle.request import Operand, Request, scalar
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.execution.queues import queue_of
from sparsewave.runtime.kernels.source import LazySource


def catalog(target: Target) -> Iterator[Request]:
    """Yields every request that this module can make."""
    for element in FLOATS:
        yield from (_copy_request(target, element, rank) for rank in (1, 2, 3))
    for element in (*FLOATS, "i32", "i64"):
        yield from (_gather_request(target, element, index) for index in ("i32", "i64"))


def copy(kernels: LazySource, source: DeviceArray, destination: DeviceArray, stream: int) -> None:
    """Copies between arrays of one shape and type that do not overlap. Floats may be strided."""
    device = destination.layout.device
    if destination.nbytes == 0:
        return
    if source.is_contiguous and destination.is_contiguous:
        device.copy(destination.address, source.address, source.nbytes, stream)
        return
    if source.dtype.kind == "c":
        source, destination = source.as_real(), destination.as_real()
    request = _copy_request(device.target, element_of(source.dtype), len(source.shape))
    _run(kernels, request, stream, destination, source=source, alpha=1.0, beta=0.0)


def gather(
    kernels: LazySource,
    source: DeviceArray,
    indices: DeviceArray,
    destination: DeviceArray,
    stream: int,
) -> None:
    """Stores `source[indices]`, with zero for a negative index."""
    if destination.nbytes:
        elements = element_of(source.dtype), element_of(indices.dtype)
        request = _gather_request(source.layout.device.target, *elements)
        _run(kernels, request, stream, destination, source=source, indices=indices)


def _run(
    kernels: LazySource,
    request: Request,
    stream: int,
    destination: DeviceArray,
    **others: DeviceArray | float,
) -> None:
    queue = queue_of(destination.layout.device, stream)
    launcher = queue.launcher(request, kernels)
    with queue.lock:
        launcher.launch({"destination": destination, **others}, stream)


@functools.cache
def _copy_request(target: Target, element: str, rank: int) -> Request:
    dynamic = (None,) * rank
    operands = (
        scalar("alpha", accumulator_of(element)),
        Operand("source", element, dynamic, dynamic),
        scalar("beta", accumulator_of(element)),
        Operand("destination", element, dynamic, dynamic),
    )
    return Request("axpby", operands, target)


@functools.cache
def _gather_request(target: Target, element: str, index: str) -> Request:
    operands = (
        Operand("source", element),
        Operand("indices", index),
        Operand("destination", element),
    )
    return Request("gather", operands, target)
