"""Arrays that kernels take in place though they are not row-major, as PyTorch's often are.

Such an array's heads may lie along `HEAD_AXES` axes, which follow its first. They count as one,
in row-major order. That serves a batch, its heads, and the heads that share a key.
"""

import math
from collections.abc import Mapping
from typing import Any

from sparsewave.bundle.errors import InputError
from sparsewave.bundle.formats.tiling import WIDEST_ACCESS, WIDEST_ROW
from sparsewave.bundle.operand import COLUMN_MAJOR, Strides
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.formats.workload import Workload
from sparsewave.runtime.tracing.axes import Shape

HEAD_AXES = 3


def merged(shape: Shape, rank: int) -> Shape:
    """Returns the shape that an operation sees, where it takes an array of `rank` axes."""
    if rank < 2 or len(shape) != rank - 1 + HEAD_AXES:
        return shape
    return (shape[0], math.prod(shape[1 : 1 + HEAD_AXES]), *shape[1 + HEAD_AXES :])


def of_batch(rank: int) -> Strides:
    """Returns what a kernel knows of an array with `HEAD_AXES`, and with adjacent features."""
    return (None,) * (1 + HEAD_AXES) + (1,) * (rank - 2)


def workload_for(workload: Workload, operands: Mapping[str, Any]) -> Workload:
    """Returns the workload for the operands' strides, given the one for their addresses."""
    passes = [workload, workload.second_pass] if workload.finish else [workload]
    strides, is_aligned = {}, workload.is_aligned
    for each in passes:
        for name, rank in each.computation.ranks.items():
            array = operands.get(name)
            if array is None or (array.is_contiguous and len(array.shape) == rank):
                continue
            if array.strides[0] > WIDEST_ROW:
                raise InputError(f"rows lie at most {WIDEST_ROW:,} elements apart in a kernel")
            strides[name] = _known_strides(array, rank)
            if name in each.wide_arrays and strides[name][-1] == 1:
                is_aligned &= _has_aligned_rows(array)
    if not strides:
        return workload
    strided = workload.with_strides(strides, is_aligned)
    return workload.with_strides(strides, is_aligned=True) if strided.is_column_major else strided


def _known_strides(array: DeviceArray, rank: int) -> Strides:
    """Returns the strides that are compiled in. Kernels need only know what is adjacent."""
    shape, strides = array.shape, array.strides
    ends_in_heads = len(shape) > rank == 2
    if not ends_in_heads and (strides[-1] == 1 or shape[-1] <= 1):
        return (None,) * (len(shape) - 1) + (1,)
    return COLUMN_MAJOR if len(shape) == 2 and strides[0] == 1 else (None,) * len(shape)


def _has_aligned_rows(array: DeviceArray) -> bool:
    steps = (step for n, step in zip(array.shape[:-1], array.strides, strict=False) if n > 1)
    return not any(step * array.dtype.itemsize % WIDEST_ACCESS for step in steps)
