"""Every way in which the vendor's library does each operation on a CSR matrix."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from sparsewave.benchmarks.peers import cusparse, rocsparse, softmax
from sparsewave.benchmarks.peers.generic_api import Descriptors, GenericApi
from sparsewave.benchmarks.peers.sliced_ell import SLICE, SlicedEll
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.devices.device import Enqueue
from sparsewave.runtime.devices.gpu import Gpu
from sparsewave.runtime.matrices.csr import Csr

_PLAIN, _TRANSPOSED = "NON_TRANSPOSE", "TRANSPOSE"
_SDDMM = ("row-major", "column-major")
"""It has one algorithm, but the same right operand can be described to it in two ways."""

Algorithm = tuple[str, Callable[[Descriptors], Enqueue]]
"""A name, and what sets it up."""


def open_library(device: Gpu) -> GenericApi:
    if device.kind == "hip":
        return rocsparse.Rocsparse(device, rocsparse.load_library())
    return cusparse.Cusparse(device, cusparse.load_library())


@dataclass(frozen=True)
class PlainCsr:
    """A matrix on the device, as peers take it."""

    device: Gpu
    host: Csr
    offsets: DeviceArray
    columns: DeviceArray
    values: DeviceArray

    @staticmethod
    def upload(csr: Csr, device: Gpu) -> "PlainCsr":
        arrays = csr.offsets, csr.columns, csr.values
        return PlainCsr(device, csr, *(DeviceArray.from_numpy(device, array) for array in arrays))

    @cached_property
    def softmax_schedule(self) -> tuple[DeviceArray, DeviceArray]:
        tasks, rows = softmax.schedule(self.host.offsets)
        return DeviceArray.from_numpy(self.device, tasks), DeviceArray.from_numpy(self.device, rows)

    def describe(self, made: Descriptors, values: DeviceArray) -> object:
        return made.csr(self.host.shape, self.offsets, self.columns, values)


def algorithms(
    api: GenericApi, operation: str, a: PlainCsr, arrays: Sequence[DeviceArray], scale: float
) -> Iterator[Algorithm]:
    """`arrays` are the operation's inputs and then its output. Only attention takes `scale`."""
    spmv, spmm = api.algorithms("SpMV"), api.algorithms("SpMM")
    if operation == "spmv":
        yield from ((name, partial(_spmv, name, a, arrays)) for name in spmv)
    elif operation == "spmm":
        yield from ((name, partial(_spmm, name, a, (a.values, *arrays))) for name in spmm)
    elif operation == "sddmm":
        yield from ((name, partial(_sddmm, name, a, 1.0, arrays)) for name in _SDDMM)
    else:
        for names in itertools.product(_SDDMM, spmm):
            yield " + ".join(names), partial(_attention, names, a, scale, arrays)


def converted_algorithms(
    api: GenericApi, operation: str, a: PlainCsr, arrays: Sequence[DeviceArray]
) -> Iterator[Algorithm]:
    """Yields those that read another format. Converting to it is no part of their set-up."""
    if operation == "spmv" and "SPMV_SELL_ALG1" in api.constants and (sell := SlicedEll.of(a.host)):
        yield "SELL_ALG1", partial(_sliced_spmv, sell, a, arrays)


def _sliced_spmv(
    sell: SlicedEll, a: PlainCsr, arrays: Sequence[DeviceArray], made: Descriptors
) -> Enqueue:
    (x, y), stored = arrays, [made.enter_context(DeviceArray.from_numpy(a.device, n)) for n in sell]
    matrix = made.sliced_ell(a.host.shape, a.host.nnz, SLICE, stored)
    operands = matrix, made.vector(x), made.vector(y)
    return made.prepare("SpMV", "SELL_ALG1", (_PLAIN,), operands, y.dtype)


def _spmv(name: str, a: PlainCsr, arrays: Sequence[DeviceArray], made: Descriptors) -> Enqueue:
    x, y = arrays
    operands = a.describe(made, a.values), made.vector(x), made.vector(y)
    return made.prepare("SpMV", name, (_PLAIN,), operands, y.dtype)


def _spmm(name: str, a: PlainCsr, arrays: Sequence[DeviceArray], made: Descriptors) -> Enqueue:
    values, b, c = arrays
    operands = a.describe(made, values), made.matrix(b), made.matrix(c)
    return made.prepare("SpMM", name, (_PLAIN, _PLAIN), operands, c.dtype)


def _sddmm(
    layout: str, a: PlainCsr, scale: float, arrays: Sequence[DeviceArray], made: Descriptors
) -> Enqueue:
    (lhs, rhs, out), by_columns = arrays, layout == "column-major"
    operands = made.matrix(lhs), made.matrix(rhs, by_columns), a.describe(made, out)
    operations = _PLAIN, _PLAIN if by_columns else _TRANSPOSED
    return made.prepare("SDDMM", "ALG_DEFAULT", operations, operands, out.dtype, scale)


def _attention(
    names: Sequence[str],
    a: PlainCsr,
    scale: float,
    arrays: Sequence[DeviceArray],
    made: Descriptors,
) -> Enqueue:
    query, key, value, output = arrays
    scores = made.enter_context(DeviceArray.zeros(a.device, a.values.shape, a.values.dtype))
    steps = (
        _sddmm(names[0], a, scale, (query, key, scores), made),
        softmax.prepare(a.device, *a.softmax_schedule, a.offsets, scores),
        _spmm(names[1], a, (scores, value, output), made),
    )
    return lambda stream: [step(stream) for step in steps]
