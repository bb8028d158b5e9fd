"""The dense operands of one call: checked, and brought into the form that kernels take."""

import numbers
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsewave.bundle.errors import InputError
from sparsewave.runtime.arrays import DeviceArray, dlpack, torch_formats
from sparsewave.runtime.arrays.interop import cached_view, exchanged_view
from sparsewave.runtime.arrays.streams import handle_of, implied_stream
from sparsewave.runtime.calls.conversions import fetched, is_integral, narrowed, promote
from sparsewave.runtime.execution import dense
from sparsewave.runtime.matrices.structure import checked_array
from sparsewave.runtime.matrices.values import check_real
from sparsewave.runtime.operations.operation import SparseOperation
from sparsewave.runtime.operations.strides import merged
from sparsewave.runtime.patterns.matrix import Matrix
from sparsewave.runtime.tracing.axes import Shape
from sparsewave.runtime.tracing.trace import Result, Trace

_Type = np.dtype[Any]


def real_number(name: str, value: Any) -> float:
    if type(value) is float:
        return value
    if isinstance(value, int) and abs(value) > sys.float_info.max:
        raise InputError(f"{name} is too large for a float")
    if not isinstance(value, numbers.Real | np.generic) or (
        isinstance(value, np.generic) and value.dtype.kind in "cOSUMm"
    ):
        raise InputError(f"{name} must be a real number, not {value!r}")
    return float(value)


def is_on_device(given: Any) -> bool:
    return isinstance(given, DeviceArray) or dlpack.device_name_of(given) is not None


def is_complex(name: str, given: Any) -> bool:
    """Whether an array of NumPy, CuPy, PyTorch or ours, or a list, holds complex numbers."""
    if (dtype := getattr(given, "dtype", None)) is None:
        return isinstance(given, list | tuple) and checked_array(name, given).dtype.kind == "c"
    return getattr(dtype, "kind", None) == "c" or getattr(dtype, "is_complex", False)


def host_array(name: str, given: Any, may_be_complex: bool = False) -> NDArray[Any]:
    array = checked_array(name, torch_formats.readable_by_numpy(given))
    if array.dtype == object and array.ndim == 0:
        raise InputError(f"{name} must be a dense array, not a {type(given).__name__}")
    check_real(name, array, may_be_complex)
    return array


class CallArrays:
    """The dense arrays of one call, from the caller's form to the kernels' and back.

    Call `operands`, then `for_kernels`, then enqueue the work, and then call `finish`.
    Kernels take device arrays, of which no input overlaps an output. They are contiguous, unless
    the operation `follows_strides`. Anything else goes by way of a temporary.
    """

    __slots__ = (
        "_follows_strides",
        "_matrix",
        "_on_device",
        "_outputs",
        "are_in_place",
        "has_work",
        "stream",
    )

    def __init__(
        self,
        matrix: Matrix,
        stream: object,
        arguments: Sequence[object],
        follows_strides: bool = False,
    ) -> None:
        self._follows_strides = follows_strides
        self._matrix, self._on_device, self.has_work = matrix, False, False
        self.stream = (
            implied_stream(matrix.device, arguments) if stream is None else handle_of(stream)
        )
        self.are_in_place = True
        """Whether kernels take every array that was given as it is."""
        self._outputs: list[tuple[Any, Any, DeviceArray]] = []
        """For each output: the caller's object, a view of it, and the array that kernels write."""

    def operands(self, operation: SparseOperation, given: Sequence[Any]) -> list[Any]:
        """Returns a number or a device array for each of the operation's parameters."""
        dtype, operands = self._matrix.dtype if operation.in_matrix_type else None, []
        for (name, axes, is_transposed, _), operand in zip(
            operation.parameters, given, strict=True
        ):
            if axes is None and isinstance(operand, int | float | np.generic):
                if isinstance(operand, np.generic):
                    check_real(name, np.asarray(operand))
            elif axes == ():
                operand = operand if operand is None else real_number(name, operand)
            else:
                operand = self.array(name, operand, dtype, is_transposed)
            operands.append(operand)
        return operands

    def array(
        self, name: str, given: Any, dtype: _Type | None = None, is_transposed: bool = False
    ) -> DeviceArray:
        """Returns an input on the device. It keeps its own type unless `dtype` is given."""
        array = self.shared(name, given, dtype)
        if array is None:
            host = self._checked_host_input(name, given, dtype)
            return self._uploaded(host.T if is_transposed else host)
        self._on_device, array = True, array.transposed() if is_transposed else array
        return array if array.is_contiguous or self._follows_strides else self._copied(name, array)

    def for_kernels(
        self, trace: Trace, inputs: Sequence[Any], outs: Sequence[Any], alpha: float, beta: float
    ) -> dict[str, Any]:
        """Returns the call's operands under the kernels' names. `outs` starts with the outputs."""
        outputs = [self.output(outs[at], each, beta != 0) for at, each in enumerate(trace.results)]
        operands = trace.operands([self.apart(each) for each in inputs], outputs, alpha, beta)
        for name, array in trace.captured.items():
            operands[name] = self.apart(array)
        operands |= self._matrix.arrays
        return operands

    def output(self, out: Any, result: Result, is_read: bool) -> DeviceArray:
        """Returns where kernels write `result`, holding what `out` holds if that `is_read`."""
        matrix, dtype, visible = self._matrix, result.dtype, out
        shape = (matrix.sizes[result.coordinate], *result.row_shape)
        if out is None:
            if is_read:
                raise InputError("beta is not 0, so out must be given: it is what beta multiplies")
            output = self._temporary(shape, dtype)
        elif (shared := self.shared("out", out, dtype)) is not None:
            if shared.layout.shape != shape:
                self._check_shape(shared.shape, shape)
            for own in matrix.arrays.values():
                if shared.overlaps(own):
                    raise InputError("out overlaps the matrix's arrays, which are used in place")
            visible = output = shared
            if not shared.is_contiguous:
                _check_distinct_elements(shared.shape, shared.strides)
            if not (shared.is_contiguous or self._follows_strides):
                if is_integral(dtype):
                    raise InputError(f"out holds {dtype}, so it must be contiguous")
                output = self._copied("out", shared) if is_read else self._temporary(shape, dtype)
        else:
            self._check_host_output(out, shape, dtype)
            is_uploaded = is_read or self._follows_strides
            output = self._uploaded(out) if is_uploaded else self._temporary(shape, dtype)
        self._outputs.append((out, visible, output))
        self.are_in_place &= visible is None or visible is output
        self.has_work |= 0 not in shape
        return output

    def apart(self, operand: Any) -> Any:
        """Returns an input as kernels take it: copied if an output overlaps it, and never 0-D."""
        if type(operand) is not DeviceArray:
            return operand.item() if isinstance(operand, np.generic) else operand
        for _, _, output in self._outputs:
            if operand.overlaps(output):
                operand = self._copied("an operand", operand)
        return operand if operand.layout.shape else operand.reshaped((1,))

    def finish(self, stays_on_device: bool) -> Any:
        """Brings the results to where the caller wants them, and returns the first."""
        for _, visible, output in self._outputs:
            if visible is output or visible is None:
                continue
            if isinstance(visible, DeviceArray):
                dense.copy(self._matrix.pattern.kernels, output, visible, self.stream)
            else:
                visible[...] = output.to_numpy()
        out, _, output = self._outputs[0]
        if out is not None:
            return out
        return output if self._on_device or stays_on_device else output.to_numpy()

    def shared(self, name: str, given: Any, dtype: _Type | None) -> DeviceArray | None:
        """Returns `given` without a copy, if it is on a device, which must be the matrix's.

        It must have `dtype` if that is given, but a `DeviceArray` of integers is converted.
        """
        device = self._matrix.device
        array = given if isinstance(given, DeviceArray) else cached_view(given, self.stream)
        if array is None:
            place = dlpack.device_name_of(given)
            if place is None:
                return None
            if place != device.name:
                raise InputError(f"{name} is on {place}, but the matrix is on {device}")
            array = exchanged_view(name, given, device, self.stream)
        layout = array.layout
        if array.bounds is None:
            raise InputError(f"{name} is closed")
        if layout.device is not device:
            raise InputError(f"{name} is on {array.device}, but the matrix is on {device}")
        if dtype is not None and layout.dtype != dtype:
            if array is not given or not is_integral(layout.dtype) or is_integral(dtype):
                raise self._other_type(name, array.dtype, dtype)
            array = self._as_floats(name, array, dtype)
        array.stream = self.stream
        return array

    def _as_floats(self, name: str, integers: DeviceArray, dtype: _Type) -> DeviceArray:
        if name != "out":
            return self._uploaded(self._narrowed(name, fetched(name, integers, self.stream), dtype))
        promote(name, integers, dtype, self.stream)
        if integers.dtype != dtype:
            raise self._other_type(name, integers.dtype, dtype)
        return integers

    def _checked_host_input(self, name: str, given: Any, dtype: _Type | None) -> NDArray[Any]:
        array = host_array(name, given, dtype is not None and dtype.kind == "c")
        if dtype is None:
            return array.astype(array.dtype.newbyteorder("="), copy=False)
        # Python's floats are rounded to the matrix's type, but an array of float64 is refused.
        is_typed_float = hasattr(given, "dtype") and array.dtype.kind not in "biu"
        if is_typed_float and not np.can_cast(array.dtype, dtype):
            raise self._other_type(name, array.dtype, dtype)
        return self._narrowed(name, array, dtype)

    def _narrowed(self, name: str, host: NDArray[Any], dtype: _Type) -> NDArray[Any]:
        return narrowed(name, host, self._matrix).astype(dtype, copy=False)

    def _check_host_output(self, out: Any, shape: Shape, dtype: _Type) -> None:
        if not isinstance(out, np.ndarray):
            raise InputError(f"out must be a NumPy or device array, not a {type(out).__name__}")
        self._check_shape(out.shape, shape)
        if out.dtype != dtype:
            raise self._other_type("out", out.dtype, dtype)
        if not out.flags.writeable:
            raise InputError("out is read-only")
        _check_distinct_elements(out.shape, out.strides)

    def _check_shape(self, found: Shape, wanted: Shape) -> None:
        if (merged(found, len(wanted)) if self._follows_strides else found) != wanted:
            raise InputError(
                f"out has shape {found}, but a matrix of shape {self._matrix.shape} needs {wanted}"
            )

    def _other_type(self, name: str, found: _Type, wanted: _Type) -> InputError:
        owner = "matrix" if wanted == self._matrix.dtype else "result"
        return InputError(f"{name} has type {found}, but the {owner} has {wanted}")

    def _temporary(self, shape: Shape, dtype: _Type) -> DeviceArray:
        array = DeviceArray.empty(self._matrix.device, shape, dtype)
        array.stream = self.stream
        return array

    def _uploaded(self, host: NDArray[Any]) -> DeviceArray:
        upload = DeviceArray.mirroring if self._follows_strides else DeviceArray.from_numpy
        self.are_in_place, array = False, upload(self._matrix.device, host)
        array.stream = self.stream
        return array

    def _copied(self, name: str, array: DeviceArray) -> DeviceArray:
        """Returns a contiguous copy. The kernel that follows strides takes floats of up to 3-D."""
        if not array.is_contiguous and (is_integral(array.dtype) or len(array.as_real().shape) > 3):
            return self._uploaded(fetched(name, array, self.stream))
        self.are_in_place, copy = False, self._temporary(array.shape, array.dtype)
        dense.copy(self._matrix.pattern.kernels, array, copy, self.stream)
        return copy


def _check_distinct_elements(shape: Shape, strides: Shape) -> None:
    reach = 0
    for step, extent in sorted(zip(map(abs, strides), shape, strict=True)):
        if extent > 1 and step <= reach and 0 not in shape:
            raise InputError(f"out has strides {strides}, with which its elements overlap")
        reach += step * (extent - 1)
