"""The dense operands of one call: checked, and brought into the form that kernels take."""

import numbers
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsewave.bundle.errors import InputError
from sparsewave.runtime import dense, dlpack
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.device_matrix import DeviceMatrix
from sparsewave.runtime.matrices.structure import checked_array
from sparsewave.runtime.matrices.values import check_real
from sparsewave.runtime.unplanned.matrix import UnplannedMatrix
from sparsewave.sparse import torch_formats
from sparsewave.sparse.conversions import fetched, is_integral, narrowed, promote
from sparsewave.sparse.libraries import exchanged_view, familiar_view
from sparsewave.sparse.streams import handle_of, implied_stream

Shape = tuple[int, ...]
Matrix = DeviceMatrix | UnplannedMatrix


def real_number(name: str, value: Any) -> float:
    if isinstance(value, float) or (isinstance(value, int) and abs(value) <= sys.float_info.max):
        return float(value)
    if not isinstance(value, numbers.Real | np.generic) or np.asarray(value).dtype.kind in "cOSU":
        raise InputError(f"{name} must be a real number, not {value!r}")
    return float(value)


def host_array(name: str, given: Any) -> NDArray[Any]:
    array = checked_array(name, torch_formats.readable_by_numpy(given))
    if array.dtype == object and array.ndim == 0:
        raise InputError(f"{name} must be a dense array, not a {type(given).__name__}")
    check_real(name, array)
    return array


class Call:
    """Use `output`, then `input` for each input, then enqueue the work, and return `result()`.

    Kernels take contiguous device arrays that do not overlap the output. Those pass through
    untouched, and anything else goes by way of a temporary.
    """

    __slots__ = ("_matrix", "_on_device", "_out", "_output", "_visible", "stream")

    def __init__(self, matrix: Matrix, stream: object, *operands: object) -> None:
        self._matrix = matrix
        self.stream = (
            implied_stream(matrix.device, operands) if stream is None else handle_of(stream)
        )
        self._on_device = False

    def output(self, out: Any, shape: Shape, is_read: bool) -> DeviceArray:
        """Where kernels write the result, holding what `out` holds if that `is_read`."""
        self._out = out
        self._visible: DeviceArray | NDArray[Any] | None
        if out is None:
            if is_read:
                raise InputError("beta is not 0, so out must be given: it is what beta multiplies")
            self._visible, self._output = None, self._temporary(shape)
        elif (shared := self.shared("out", out)) is not None:
            if shared.layout.shape != shape:
                raise self._other_shape("out", shared.shape, shape)
            self._visible = self._output = shared
            if not shared.is_contiguous:
                _check_distinct_elements(shared.shape, shared.strides)
                self._output = self._packed(shared) if is_read else self._temporary(shape)
        else:
            self._visible = self._checked_host_output(out, shape)
            self._output = self._uploaded(out) if is_read else self._temporary(shape)
        return self._output

    def input(self, name: str, given: Any, shape: Shape) -> DeviceArray:
        shared = self.shared(name, given)
        if shared is None:
            return self._uploaded(self._checked_host_input(name, given, shape))
        self._on_device = True
        if shared.layout.shape != shape:
            raise self._other_shape(name, shared.shape, shape)
        is_usable = shared.is_contiguous and not shared.overlaps(self._output)
        return shared if is_usable else self._packed(shared)

    def result(self) -> Any:
        """`out` if it was given; otherwise an array that is where the inputs were."""
        output, visible = self._output, self._visible
        if visible is output:
            return self._out
        if isinstance(visible, DeviceArray):
            dense.copy(self._matrix.kernels, output, visible, self.stream)
        elif visible is not None:
            visible[...] = output.to_numpy()
        else:
            return output if self._on_device else output.to_numpy()
        return self._out

    def shared(self, name: str, given: Any) -> DeviceArray | None:
        """`given` without a copy, if it is on a device. That and its type must be the matrix's.

        A `DeviceArray` of integers is converted instead.
        """
        matrix = self._matrix
        array = given if isinstance(given, DeviceArray) else familiar_view(given, self.stream)
        if array is None:
            place = dlpack.device_name_of(given)
            if place is None:
                return None
            if place != matrix.device.name:
                raise InputError(f"{name} is on {place}, but the matrix is on {matrix.device}")
            array = exchanged_view(name, given, matrix.device, self.stream)
        layout = array.layout
        if array.bounds is None:
            raise InputError(f"{name} is closed")
        if layout.device is not matrix.device:
            raise InputError(f"{name} is on {array.device}, but the matrix is on {matrix.device}")
        if layout.dtype != matrix.dtype:
            if array is not given or not is_integral(layout.dtype):
                raise self._other_type(name, array.dtype)
            array = self._as_floats(name, array)
        array.stream = self.stream
        return array

    def _as_floats(self, name: str, integers: DeviceArray) -> DeviceArray:
        if name != "out":
            host = fetched(name, integers, self.stream)
            return self._uploaded(narrowed(name, host, self._matrix))
        promote(name, integers, self._matrix.dtype, self.stream)
        if integers.dtype != self._matrix.dtype:
            raise self._other_type(name, integers.dtype)
        return integers

    def _checked_host_input(self, name: str, given: Any, shape: Shape) -> NDArray[Any]:
        array, dtype = host_array(name, given), self._matrix.dtype
        if array.shape != shape:
            raise self._other_shape(name, array.shape, shape)
        is_typed_float = hasattr(given, "dtype") and array.dtype.kind not in "biu"
        if is_typed_float and not np.can_cast(array.dtype, dtype):
            raise self._other_type(name, array.dtype)
        return narrowed(name, array, self._matrix)

    def _checked_host_output(self, out: Any, shape: Shape) -> NDArray[Any]:
        if not isinstance(out, np.ndarray):
            raise InputError(f"out must be a NumPy or device array, not a {type(out).__name__}")
        if out.shape != shape:
            raise self._other_shape("out", out.shape, shape)
        if out.dtype != self._matrix.dtype:
            raise self._other_type("out", out.dtype)
        if not out.flags.writeable:
            raise InputError("out is read-only")
        _check_distinct_elements(out.shape, out.strides)
        return out

    def _other_shape(self, name: str, found: Shape, wanted: Shape) -> InputError:
        return InputError(
            f"{name} has shape {found}, but a matrix of shape {self._matrix.shape} needs {wanted}"
        )

    def _other_type(self, name: str, dtype: np.dtype[Any]) -> InputError:
        return InputError(f"{name} has type {dtype}, but the matrix has {self._matrix.dtype}")

    def _temporary(self, shape: Shape) -> DeviceArray:
        array = DeviceArray.empty(self._matrix.device, shape, self._matrix.dtype)
        array.stream = self.stream
        return array

    def _uploaded(self, host: NDArray[Any]) -> DeviceArray:
        array = DeviceArray.from_numpy(self._matrix.device, host)
        array.stream = self.stream
        return array

    def _packed(self, array: DeviceArray) -> DeviceArray:
        packed = self._temporary(array.shape)
        dense.copy(self._matrix.kernels, array, packed, self.stream)
        return packed


def _check_distinct_elements(shape: Shape, strides: Shape) -> None:
    reach = 0
    for step, extent in sorted(zip(map(abs, strides), shape, strict=True)):
        if extent > 1 and step <= reach and 0 not in shape:
            raise InputError(f"out has strides {strides}, with which its elements overlap")
        reach += step * (extent - 1)
