"""cuSPARSE's SpGEMM and triangular solve, in the sequences of calls that its manual gives."""

import ctypes
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np

from sparsewave.benchmarks.peers.cusparse import Cusparse, load_library
from sparsewave.benchmarks.peers.generic_api import Descriptors, address_of
from sparsewave.benchmarks.peers.vendor import PlainCsr
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.devices import Device
from sparsewave.runtime.devices.gpu import Gpu
from sparsewave.runtime.execution.setup import Setup
from sparsewave.runtime.matrices.csr import Csr
from sparsewave.sparse.compilation import default_source

SPGEMM_ALGORITHMS = ("ALG1", "ALG2", "ALG3")
"""From the fastest to the one that needs the least memory."""

_SCALARS = np.array([1.0, 0.0])
_ONE, _ZERO = (ctypes.c_void_p(_SCALARS[at:].ctypes.data) for at in range(2))
_CHUNK_FRACTION = ctypes.c_float(0.2)
_NULL = ctypes.c_void_p(None)


class CusparseAlgebra:
    """It works in float64 on the default stream, and takes memory from the pool, as we do."""

    def __init__(self, device: Gpu) -> None:
        self._device, self._api = device, Cusparse(device, load_library())
        self._setup = Setup(device, default_source)
        self._plain = self._api.constants["OPERATION_NON_TRANSPOSE"]

    @staticmethod
    def on(device: Device) -> "CusparseAlgebra | None":
        if isinstance(device, Gpu) and device.kind == "cuda":
            return CusparseAlgebra(device)
        return None

    def upload(self, host: Any) -> PlainCsr:
        return PlainCsr.upload(Csr(host.indptr, host.indices, host.data, host.shape), self._device)

    def square(self, a: PlainCsr, algorithm: str) -> tuple[DeviceArray, ...]:
        """Waits for the offsets, the columns and the values of A A."""
        api, empty = self._api, self._setup.empty
        offsets = empty(a.host.shape[0] + 1, "i32")
        with Descriptors(api, self._device) as made:
            factor = a.describe(made, a.values)
            product = made.csr(a.host.shape, offsets, empty(0, "i32"), empty(0, "f64"))
            operands = self._plain, self._plain, _ONE, factor, factor, _ZERO, product
            settings = api.constants["R_64F"], api.constants[f"SPGEMM_{algorithm}"]
            arguments = api.handle, *operands, *settings, self._state(made, "SpGEMM")

            def in_two_calls(step: str, *before: Any, after: tuple[Any, ...] = ()) -> DeviceArray:
                """The first asks for the size of the buffer that the second takes."""
                size = ctypes.c_size_t()
                front = *arguments, *before, ctypes.byref(size)
                api.call(f"SpGEMM_{step}", *front, _NULL, *(_NULL for _ in after))
                buffer = made.enter_context(empty(max(size.value, 1), "i8"))
                api.call(f"SpGEMM_{step}", *front, address_of(buffer), *after)
                return buffer

            in_two_calls("workEstimation")
            if algorithm == "ALG1":
                in_two_calls("compute")
            else:
                size = ctypes.c_size_t()
                in_two_calls("estimateMemory", _CHUNK_FRACTION, after=(ctypes.byref(size),)).close()
                buffer = made.enter_context(empty(max(size.value, 1), "i8"))
                api.call("SpGEMM_compute", *arguments, ctypes.byref(size), address_of(buffer))
            *_, nnz = sizes = [ctypes.c_int64() for _ in range(3)]
            api.call("SpMatGetSize", product, *map(ctypes.byref, sizes))
            arrays = offsets, empty(nnz.value, "i32"), empty(nnz.value, "f64")
            api.call("CsrSetPointers", product, *map(address_of, arrays))
            api.call("SpGEMM_copy", *arguments)
            self._setup.wait()
        return arrays

    def lower_solve(self, host: Any, b: DeviceArray, kept: ExitStack) -> Callable[[], DeviceArray]:
        """Analyses a lower triangle, and gives the solve, which works until `kept` closes."""
        api, a, x = self._api, self.upload(host), self._setup.allocate(b.layout)
        kept.callback(lambda: a)
        made = kept.enter_context(Descriptors(api, self._device))
        matrix = a.describe(made, a.values)
        for attribute, value in ("FILL_MODE", "LOWER"), ("DIAG_TYPE", "NON_UNIT"):
            setting = ctypes.byref(api.constants[f"{attribute}_{value}"])
            api.call("SpMatSetAttribute", matrix, api.constants[f"SPMAT_{attribute}"], setting, 4)
        operands = self._plain, _ONE, matrix, made.vector(b), made.vector(x)
        settings = api.constants["R_64F"], api.constants["SPSV_ALG_DEFAULT"]
        arguments = api.handle, *operands, *settings, self._state(made, "SpSV")
        buffer = self._setup.empty(max(api.buffer_size("SpSV", *arguments), 1), "i8")
        api.call("SpSV_analysis", *arguments, address_of(made.enter_context(buffer)))

        def solve() -> DeviceArray:
            api.call("SpSV_solve", *arguments)
            return x

        return solve

    def _state(self, made: Descriptors, routine: str) -> ctypes.c_void_p:
        state = ctypes.c_void_p()
        self._api.call(f"{routine}_createDescr", ctypes.byref(state))
        made.callback(self._api.call, f"{routine}_destroyDescr", state)
        return state
