"""cuSPARSE's SpGEMM and triangular solve, in the sequences of calls that its manual gives."""

import ctypes
from typing import Any

import numpy as np

from sparsewave.benchmarks.peers.cusparse import Cusparse
from sparsewave.benchmarks.peers.generic_api import Descriptors, address_of
from sparsewave.benchmarks.peers.vendor import PlainCsr
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.devices.device import DEFAULT_STREAM, Enqueue

SPGEMM_ALGORITHMS = ("ALG1", "ALG2", "ALG3")
"""From the fastest to the one that needs the least memory."""

_CHUNK_FRACTION = ctypes.c_float(0.2)
_NULL = ctypes.c_void_p(None)


def square(api: Cusparse, a: PlainCsr, algorithm: str) -> tuple[DeviceArray, ...]:
    """Waits for the offsets, the columns and the values of A A."""
    (rows, _), device, dtype = a.host.shape, a.device, a.values.dtype
    offsets, scalars = DeviceArray.empty(device, [rows + 1], np.int32), np.array([1, 0], dtype)
    api.call("SetStream", api.handle, ctypes.c_void_p(DEFAULT_STREAM))
    with Descriptors(api, device) as made:
        factor, plain = a.describe(made, a.values), api.constants["OPERATION_NON_TRANSPOSE"]
        nothing = (DeviceArray.empty(device, [0], type) for type in (np.int32, dtype))
        product = made.csr(a.host.shape, offsets, *nothing)
        one, zero = (ctypes.c_void_p(scalars[at:].ctypes.data) for at in range(2))
        settings = made.type_of(a.values), api.constants[f"SPGEMM_{algorithm}"]
        arguments = api.handle, plain, plain, one, factor, factor, zero, product, *settings
        state = _state(api, made, "SpGEMM")

        def in_two_calls(step: str, *before: Any, after: tuple[Any, ...] = ()) -> None:
            """The first asks for the size of the buffer that the second takes."""
            size = ctypes.c_size_t()
            front = *arguments, state, *before, ctypes.byref(size)
            api.call(f"SpGEMM_{step}", *front, _NULL, *(_NULL for _ in after))
            api.call(f"SpGEMM_{step}", *front, made.buffer(size.value), *after)

        in_two_calls("workEstimation")
        if algorithm == "ALG1":
            in_two_calls("compute")
        else:
            size = ctypes.c_size_t()
            in_two_calls("estimateMemory", _CHUNK_FRACTION, after=(ctypes.byref(size),))
            buffer = made.buffer(size.value)
            api.call("SpGEMM_compute", *arguments, state, ctypes.byref(size), buffer)
        *_, nnz = sizes = [ctypes.c_int64() for _ in range(3)]
        api.call("SpMatGetSize", product, *map(ctypes.byref, sizes))
        arrays = offsets, *(DeviceArray.empty(device, [nnz.value], t) for t in (np.int32, dtype))
        api.call("CsrSetPointers", product, *map(address_of, arrays))
        api.call("SpGEMM_copy", *arguments, state)
        device.synchronize(DEFAULT_STREAM)
    return arrays


def lower_solve(
    api: Cusparse, made: Descriptors, a: PlainCsr, b: DeviceArray, x: DeviceArray
) -> Enqueue:
    """Analyses a lower triangle, and gives the solve."""
    matrix, one = a.describe(made, a.values), np.ones(1, b.dtype)
    made.callback(lambda: one)  # The library reads it at each call.
    for attribute, value in ("FILL_MODE", "FILL_MODE_LOWER"), ("DIAG_TYPE", "DIAG_TYPE_NON_UNIT"):
        setting = ctypes.byref(api.constants[value])
        api.call("SpMatSetAttribute", matrix, api.constants[f"SPMAT_{attribute}"], setting, 4)
    arguments = (
        api.handle,
        api.constants["OPERATION_NON_TRANSPOSE"],
        ctypes.c_void_p(one.ctypes.data),
        matrix,
        made.vector(b),
        made.vector(x),
        made.type_of(b),
        api.constants["SPSV_ALG_DEFAULT"],
        _state(api, made, "SpSV"),
    )
    api.call("SpSV_analysis", *arguments, made.buffer(api.buffer_size("SpSV", *arguments)))
    a.device.synchronize()

    def enqueue(stream: int) -> None:
        api.call("SetStream", api.handle, ctypes.c_void_p(stream))
        api.call("SpSV_solve", *arguments)

    return enqueue


def _state(api: Cusparse, made: Descriptors, routine: str) -> ctypes.c_void_p:
    state = ctypes.c_void_p()
    api.call(f"{routine}_createDescr", ctypes.byref(state))
    made.callback(api.call, f"{routine}_destroyDescr", state)
    return state
