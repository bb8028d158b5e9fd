"""Random operands of any size, and a float64 reference for a sample of the result."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.devices import DEFAULT_STREAM, Device
from sparsewave.runtime.matrices.csr import Csr
from sparsewave.runtime.reference import Reference
from sparsewave.runtime.signatures import Axis, Signature

_CHECKED_PRODUCTS = 2**23
"""A problem with more multiplications than this is checked on a sample of rows with as many."""
_PERIOD = 1_048_573
"""A prime, so that at any width only rows this far apart are equal."""


def draw(name: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """The same every time. No element is near zero, where it would hide a dropped entry."""
    uniform = np.random.default_rng(list(name.encode())).uniform(-0.5, 0.5, shape)
    return np.asarray(uniform + np.copysign(0.5, uniform), dtype)


@dataclass(frozen=True)
class Dense:
    """A random operand. It repeats one long sequence, so gigabytes of it cost the host nothing."""

    shape: tuple[int, ...]
    period: NDArray[Any]

    @staticmethod
    def random(name: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> "Dense":
        return Dense(shape, draw(name, (min(math.prod(shape), _PERIOD),), dtype))

    def rows(self, indices: NDArray[Any]) -> NDArray[Any]:
        width, length = math.prod(self.shape[1:]), len(self.period)
        windows = sliding_window_view(np.resize(self.period, length + width), width)
        starts = indices.astype(np.int64) * width % length
        return np.asarray(windows[starts].reshape(len(indices), *self.shape[1:]))

    def upload(self, device: Device) -> DeviceArray:
        array = DeviceArray.empty(device, self.shape, self.period.dtype)
        device.write(array.address, self.period)
        filled = self.period.nbytes
        while filled < array.nbytes:
            more = min(filled, array.nbytes - filled)
            device.copy(array.address + filled, array.address, more, DEFAULT_STREAM)
            filled += more
        device.synchronize()
        return array


@dataclass(frozen=True)
class Sample:
    checked: NDArray[Any]
    """The places along the output's first axis that `expected` covers, rising."""
    expected: Reference

    @staticmethod
    def take(
        signature: Signature, csr: Csr, inputs: Mapping[str, Dense], scalars: Mapping[str, float]
    ) -> "Sample":
        width = max(math.prod(dense.shape[1:]) for dense in inputs.values())
        rows = _sample_rows(csr, _CHECKED_PRODUCTS // width)
        part, positions, columns = _submatrix(csr, rows)
        places = {Axis.ROWS: rows, Axis.COLUMNS: columns, Axis.NONZEROS: positions}
        operands = (inputs[name].rows(places[axis]) for name, axis in signature.inputs.items())
        return Sample(places[signature.output_axis], signature.expect(part, *operands, **scalars))


def _sample_rows(csr: Csr, nonzeros: int) -> NDArray[Any]:
    """Random rows with about that many nonzeros, both ends, and a row of each order of length.

    Schedules treat rows by their length, and the few long ones take the most intricate path.
    """
    lengths = np.diff(csr.offsets)
    random = np.random.default_rng(nonzeros)
    chosen = random.random(len(lengths), np.float32) < nonzeros / csr.nnz
    orders = np.frexp(lengths.astype(np.float32))[1]
    one_of_order = np.zeros(orders.max() + 1, np.int64)
    one_of_order[orders] = np.arange(len(lengths))
    chosen[[0, -1, *one_of_order]] = True
    return np.flatnonzero(chosen)


def _submatrix(csr: Csr, rows: NDArray[Any]) -> tuple[Csr, NDArray[Any], NDArray[Any]]:
    """Those rows without their empty columns; and where its entries and columns are in `csr`."""
    lengths = csr.offsets[rows + 1] - csr.offsets[rows]
    offsets = np.append(0, np.cumsum(lengths)).astype(csr.offsets.dtype)
    positions = np.arange(offsets[-1]) + np.repeat(csr.offsets[rows] - offsets[:-1], lengths)
    columns = csr.columns[positions]
    is_used = np.zeros(csr.shape[1], bool)
    is_used[columns] = True
    renumbered = (np.cumsum(is_used, dtype=columns.dtype) - 1)[columns]
    used = np.flatnonzero(is_used)
    return Csr(offsets, renumbered, csr.values[positions], (len(rows), len(used))), positions, used
