"""The vendors' sparse libraries on SciPy, for benchmark tests."""

import ctypes
import itertools

import numpy as np
from scipy.sparse import csr_array

from sparsewave.benchmarks import bandwidth
from sparsewave.benchmarks.peers import native, vendor
from sparsewave.benchmarks.peers.cusparse import Cusparse
from tests.support.clocked import SECONDS_A_LAUNCH, ClockedEmulator

BANDWIDTH = 1e9
SECONDS = {
    "SpMV": {0: 5e-3, 2: 4e-3, 3: 6e-3, 5: 4.5e-3},
    "SpMM": {0: 9e-3, 4: 9e-3, 6: 3e-3, 12: 2e-3},
    "SDDMM": {0: 8e-3},
}
"""By the library's numbers for its algorithms."""
_NOT_INITIALIZED, _INVALID_VALUE, _NOT_SUPPORTED = 1, 7, 10
_SELL = 5
_DTYPES = {0: np.float32, 1: np.float64, 2: np.float16}


class SparseLibrary:
    """Takes the place of the `CDLL`. Tests name algorithms to be `unsupported`, or `idle`."""

    def __init__(self, device):
        self.device, self.descriptors = device, {}
        self.unsupported, self.idle = set(), set()
        self._numbers, self._preprocessed = itertools.count(1), set()

    def __getitem__(self, name):
        name = name.removeprefix("cusparse")
        return lambda *given: (
            self._call(name, [getattr(each, "value", each) for each in given]) or 0
        )

    def _call(self, name, arguments):
        routine, _, phase = name.partition("_")
        if name.startswith("Create"):
            made = arguments[0]._obj
            made.value = next(self._numbers)
            if name != "Create":
                self.descriptors[made.value] = arguments[1:]
        elif name.startswith("Destroy"):
            del self.descriptors[arguments[0]]
        elif name == "GetProperty":
            arguments[1]._obj.value = arguments[0] + 1
        elif name != "SetStream":
            algorithm, buffer = arguments[-2:]
            if (routine, algorithm) in self.unsupported:
                return _NOT_SUPPORTED
            if phase == "bufferSize":
                buffer._obj.value = 64
            elif phase == "preprocess":
                self._preprocessed.add((buffer, *arguments[-7:-1]))
            elif algorithm != _SELL and (buffer, *arguments[-7:-1]) not in self._preprocessed:
                return _NOT_INITIALIZED
            else:
                is_idle = (routine, algorithm) in self.idle
                seconds = SECONDS[routine][algorithm]
                self.device.work(seconds, lambda: is_idle or self._multiply(routine, arguments))
        return None

    def _multiply(self, routine, arguments):
        alpha, first, second, _, third, compute = arguments[-8:-2]
        alpha = (ctypes.c_double if compute == 1 else ctypes.c_float).from_address(alpha).value
        (left, _), (right, _), (old, address) = map(self._operand, (first, second, third))
        if routine != "SpMV" and arguments[2] == 1:
            right = right.T
        result = alpha * (left @ right)
        if routine == "SDDMM":
            result = result[np.repeat(np.arange(old.shape[0]), np.diff(old.indptr)), old.indices]
        self.device.write(address, np.ascontiguousarray(result, old.dtype))

    def _operand(self, descriptor):
        """Its contents, and the address of its values."""
        fetch = self.device.fetch
        match self.descriptors[descriptor]:
            case size, values, kind:
                return fetch(values, size, _DTYPES[kind]), values
            case rows, columns, leading, values, kind, order:
                assert leading == (columns if order == 2 else rows)
                flat = fetch(values, rows * columns, _DTYPES[kind])
                return flat.reshape(rows, columns, order="C" if order == 2 else "F"), values
            case rows, columns, nnz, offsets, indices, values, 2, 2, 0, kind:
                structure = fetch(indices, nnz, np.int32), fetch(offsets, rows + 1, np.int32)
                arrays = fetch(values, nnz, _DTYPES[kind]), *structure
                return csr_array(arrays, shape=(rows, columns)), values
            case rows, columns, nnz, slots, height, offsets, indices, values, 2, 2, 0, kind:
                starts = fetch(offsets, -(-rows // height) + 1, np.int32)
                slices = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
                places = (
                    slices * height + np.arange(slots) % height,
                    fetch(indices, slots, np.int32),
                )
                used = places[1] != -1
                assert used.sum() == nnz
                entries = fetch(values, slots, _DTYPES[kind])[used], [each[used] for each in places]
                return csr_array(entries, shape=(rows, columns)), values
        raise AssertionError(self.descriptors[descriptor])


class RocmLibrary:
    """A `SparseLibrary` behind rocSPARSE's names, numbers and stages."""

    def __init__(self, library):
        self._library = library

    def __getitem__(self, name):
        name = name.removeprefix("rocsparse_")
        return lambda *given: self._call(name, [getattr(each, "value", each) for each in given])

    def _call(self, name, arguments):
        call, types = self._library._call, {151: 0, 152: 1}
        match name.split("_"), arguments:
            case ["get", "version"], [_, result]:
                result._obj.value = 300401
            case ["create", "handle"], [_]:
                call("Create", arguments)
            case ["create", "csr" | "dnvec", "descr"], [*others, kind]:
                call("CreateDescriptor", [*others, types[kind]])
            case ["create", "dnmat", "descr"], [*others, kind, order]:
                call("CreateDescriptor", [*others, types[kind], {0: 2, 1: 1}[order]])
            case ["destroy", "spmat" | "dnvec" | "dnmat", "descr"], [_]:
                call("Destroy", arguments)
            case ["spmv" | "spmm"], [*shared, stage, size, buffer]:
                phase = {1: "_bufferSize", 2: "_preprocess", 3: ""}[stage]
                return self._product(name, phase, shared, size if stage == 1 else buffer)
            case ["sddmm", *stage], [*shared, last]:
                phase = {"buffersize": "_bufferSize", "preprocess": "_preprocess", "": ""}
                return self._product("sddmm", phase["".join(stage)], shared, last)
            case _:
                assert name == "set_stream"
        return 0

    def _product(self, name, phase, shared, last):
        routine, algorithms = {
            "spmv": ("SpMV", {2: 2, 3: 3, 7: 0}),
            "spmm": ("SpMM", {0: 0, 4: 4, 5: 6, 9: 12}),
            "sddmm": ("SDDMM", {0: 0}),
        }[name]
        handle, *operations, alpha, first, second, beta, third, compute, algorithm = shared
        if algorithm not in algorithms:
            return _INVALID_VALUE
        operations = [{111: 0, 112: 1}[each] for each in operations]
        operands = alpha, first, second, beta, third, compute - 151, algorithms[algorithm]
        return self._library._call(routine + phase, [handle, *operations, *operands, last]) or 0


def _softmax_launcher(device, source, symbol, blocks, threads, tasks, rows, offsets, scores):
    """Follows the kernel's schedule, as the kernel does."""

    def softmax():
        values, bounds, order = scores.to_numpy(), offsets.to_numpy(), rows.to_numpy()
        for first, count, log_lanes in tasks.to_numpy()[:blocks]:
            for row in order[first : first + min(count, threads >> log_lanes)]:
                entries = values[bounds[row] : bounds[row + 1]]
                entries[:] = np.exp(entries) / np.exp(entries).sum()
        device.write(scores.address, values)

    return lambda _: device.work(SECONDS_A_LAUNCH, softmax)


def install(monkeypatch):
    """The library, whose `device` is the GPU."""
    library = SparseLibrary(ClockedEmulator())
    monkeypatch.setattr(vendor, "open_library", lambda device: Cusparse(device, library))
    monkeypatch.setattr(native, "launcher", _softmax_launcher)
    monkeypatch.setattr(bandwidth, "read_bandwidth", lambda _: BANDWIDTH)
    return library
