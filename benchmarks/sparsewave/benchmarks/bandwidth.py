"""The rate at which the card reads its memory, from which each problem's limit follows."""

import numpy as np

from sparsewave.benchmarks.peers import native
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.devices.gpu import Gpu
from sparsewave.runtime.devices.timing import measure

_BYTES = 2**31
"""Many times any cache."""
_THREADS, _LOADS, _BYTES_A_LOAD = 256, 8, 16

_SOURCE = f"""
extern "C" __global__ void read_all(uint4* data) {{
  const uint4* mine = data + (long long)blockIdx.x * {_THREADS * _LOADS} + threadIdx.x;
  unsigned seen = 0;
#pragma unroll
  for (int k = 0; k < {_LOADS}; ++k) {{
    const uint4 loaded = mine[k * {_THREADS}];
    seen |= loaded.x | loaded.y | loaded.z | loaded.w;
  }}
  if (seen) data->x = seen;  // Never, but the compiler cannot know.
}}
"""


def read_bandwidth(device: Gpu) -> float:
    """In bytes a second."""
    bytes_a_block = _THREADS * _LOADS * _BYTES_A_LOAD
    blocks = min(_BYTES, device.free_memory() // 2) // bytes_a_block
    with DeviceArray.zeros(device, [blocks * bytes_a_block], np.uint8) as data:
        enqueue = native.launcher(device, _SOURCE, "read_all", blocks, _THREADS, data)
        return data.nbytes / measure(device, enqueue).median
