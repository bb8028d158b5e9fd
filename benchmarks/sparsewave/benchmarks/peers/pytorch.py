"""torch.sparse, called as its users call it: each call makes its own output."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch

from sparsewave.benchmarks.peers.vendor import PlainCsr
from sparsewave.runtime.arrays import DeviceArray

VERSION: str = torch.__version__

_OPERATIONS: dict[str, Callable[..., Any]] = {
    "spmv": torch.mv,
    "spmm": torch.mm,
    "sddmm": lambda a, lhs, rhs: torch.sparse.sampled_addmm(a, lhs, rhs.T, beta=0).values(),
}
"""Its sparse softmax takes only COO, and waits for the device, so attention cannot be timed."""


def sees_gpu() -> bool:
    return bool(torch.cuda.is_available())


def prepare(
    operation: str, a: PlainCsr, inputs: Sequence[DeviceArray]
) -> Callable[[int], Any] | None:
    """What enqueues the operation on a stream, and returns its result."""
    if operation not in _OPERATIONS:
        return None
    with warnings.catch_warnings(action="ignore"):  # It says that CSR tensors are in beta.
        arrays = map(torch.from_dlpack, (a.offsets, a.columns, a.values))
        matrix = torch.sparse_csr_tensor(*arrays, size=a.host.shape)
    dense = [torch.from_dlpack(array) for array in inputs]

    def enqueue(stream: int) -> Any:
        with torch.cuda.stream(torch.cuda.ExternalStream(stream, matrix.device)):
            return _OPERATIONS[operation](matrix, *dense)

    return enqueue


def release_memory() -> None:
    torch.cuda.empty_cache()
