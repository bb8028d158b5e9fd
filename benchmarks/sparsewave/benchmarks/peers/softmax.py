"""The row softmax that the vendors' libraries lack, so that they can do attention.

It is one launch, and balanced: a row gets 1 to 32 lanes by its length, or else a whole block.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsewave.benchmarks.peers import native
from sparsewave.bundle.errors import InputError
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.devices.device import Enqueue
from sparsewave.runtime.devices.gpu import Gpu

_THREADS = 512
_ENTRIES_A_LANE = 8
_LONGEST_FOR_A_WARP = 1024
_C_TYPES = {"float32": "float", "float64": "double", "int32": "int", "int64": "long long"}

_SOURCE = """
#ifdef __HIP__
#define SHUFFLE_XOR(value, mask) __shfl_xor(value, mask)
#else
#define SHUFFLE_XOR(value, mask) __shfl_xor_sync(0xffffffff, value, mask)
#endif

__device__ float exponential(float x) { return __expf(x); }
__device__ double exponential(double x) { return exp(x); }

template <class Combine>
__device__ Value across(int lanes, Value value, Value* warps, Combine combine) {
  for (int mask = 1; mask < min(lanes, 32); mask *= 2)
    value = combine(value, SHUFFLE_XOR(value, mask));
  if (lanes <= 32) return value;
  if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = value;
  __syncthreads();
  value = warps[0];
  for (int warp = 1; warp < THREADS / 32; ++warp) value = combine(value, warps[warp]);
  return value;
}

// A block's task: its first place in `rows`, its number of rows, and log2 of the lanes a row.
extern "C" __global__ void __launch_bounds__(THREADS)
softmax(const Index* tasks, const Index* rows, const Index* offsets, Value* scores) {
  __shared__ Value largests[THREADS / 32], sums[THREADS / 32];
  const Index* task = tasks + 3 * blockIdx.x;
  const int lanes = 1 << task[2], group = threadIdx.x >> task[2];
  Index begin = 0, end = 0;
  if (group < task[1]) {
    const Index row = rows[task[0] + group];
    begin = offsets[row] + (threadIdx.x & (lanes - 1)), end = offsets[row + 1];
  }

  // A lane's first entries stay in registers, and those are all that most rows have.
  const Value lowest = -3e38f;
  const Index rest = begin + KEPT * lanes;
  Value kept[KEPT], largest = lowest, sum = 0;
#pragma unroll
  for (int k = 0; k < KEPT; ++k) {
    kept[k] = begin + k * lanes < end ? scores[begin + k * lanes] : lowest;
    largest = fmax(largest, kept[k]);
  }
#pragma unroll 8
  for (Index i = rest; i < end; i += lanes) largest = fmax(largest, scores[i]);
  largest = across(lanes, largest, largests, [](Value a, Value b) { return fmax(a, b); });

#pragma unroll
  for (int k = 0; k < KEPT; ++k) sum += kept[k] = exponential(kept[k] - largest);
#pragma unroll 8
  for (Index i = rest; i < end; i += lanes) sum += exponential(scores[i] - largest);
  const Value scale = 1 / across(lanes, sum, sums, [](Value a, Value b) { return a + b; });

#pragma unroll
  for (int k = 0; k < KEPT; ++k)
    if (begin + k * lanes < end) scores[begin + k * lanes] = kept[k] * scale;
  for (Index first = rest; first < end; first += KEPT * lanes) {
#pragma unroll
    for (int k = 0; k < KEPT; ++k)
      kept[k] = first + k * lanes < end ? scores[first + k * lanes] : lowest;
#pragma unroll
    for (int k = 0; k < KEPT; ++k)
      if (first + k * lanes < end)
        scores[first + k * lanes] = exponential(kept[k] - largest) * scale;
  }
}
"""


def source(value: np.dtype[Any], index: np.dtype[Any]) -> str:
    if value.name not in _C_TYPES:
        raise InputError(f"the peer's softmax takes float32 or float64, not {value}")
    return (
        f"using Value = {_C_TYPES[value.name]}; using Index = {_C_TYPES[index.name]};\n"
        f"constexpr int THREADS = {_THREADS}, KEPT = {_ENTRIES_A_LANE};\n{_SOURCE}"
    )


def schedule(offsets: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The kernel's `tasks` and `rows`. Long rows come first, since they finish last."""
    lengths = np.diff(offsets)
    log_lanes = np.searchsorted(_ENTRIES_A_LANE << np.arange(5), lengths)
    log_lanes[lengths > _LONGEST_FOR_A_WARP] = _THREADS.bit_length() - 1
    tasks, rows = [], np.empty(0, offsets.dtype)
    for log in np.flatnonzero(np.bincount(log_lanes))[::-1]:
        first = len(rows)
        rows = np.append(rows, np.flatnonzero((log_lanes == log) & (lengths > 0)))
        starts = np.arange(first, len(rows), _THREADS >> log)
        counts = np.minimum(_THREADS >> log, len(rows) - starts)
        tasks.append(np.column_stack([starts, counts, np.full(len(starts), log)]))
    return np.concatenate(tasks).astype(offsets.dtype), rows.astype(offsets.dtype)


def prepare(
    device: Gpu, tasks: DeviceArray, rows: DeviceArray, offsets: DeviceArray, scores: DeviceArray
) -> Enqueue:
    """In place, by a `schedule` of the offsets."""
    code, arrays = source(scores.dtype, offsets.dtype), (tasks, rows, offsets, scores)
    return native.launcher(device, code, "softmax", tasks.shape[0], _THREADS, *arrays)
