"""The functions of MLIR's `runner_utils` library, which not every toolchain ships."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsewave.bundle.elements import dtype_of
from sparsewave.runner.callbacks import POINTER, SIZE, Callback
from sparsewave.runner.memrefs import MemrefDescriptor
from sparsewave.runner.process import write_output

ELEMENTS: dict[str, np.dtype[Any]] = {
    **{name: dtype_of(name.lower()) for name in ("I8", "I16", "I32", "I64")},
    **{name: dtype_of(name.lower()) for name in ("F16", "BF16", "F32", "F64")},
    "Ind": np.dtype(np.uint64),
    "C32": np.dtype(np.complex64),
    "C64": np.dtype(np.complex128),
}
"""By the suffix of a function's name."""

_C_INTERFACE = "_mlir_ciface_"
_RELATIVE_TOLERANCES = {np.dtype(np.float32): 1e-6, np.dtype(np.float64): 1e-12}


def callbacks() -> dict[str, Callback]:
    return dict(_callbacks())


def _callbacks() -> Iterator[tuple[str, Callback]]:
    yield f"{_C_INTERFACE}nanoTime", Callback(time.time_ns, (), SIZE)
    for suffix, dtype in ELEMENTS.items():
        yield from _of_unranked(f"printMemref{suffix}", partial(_print_unranked, dtype))
        yield from _of_unranked(f"printMemrefShape{suffix}", _print_shape)
        yield from _of_unranked(f"verifyMemRef{suffix}", partial(_verify, dtype), 2, SIZE)
        for rank in range(5):
            name = f"{_C_INTERFACE}printMemref{rank}d{suffix}"
            yield name, Callback(partial(_print_ranked, dtype, rank), [POINTER])


def _of_unranked(
    name: str, function: Callable[..., object], memrefs: int = 1, result: Any = None
) -> Iterator[tuple[str, Callback]]:
    """A function of unranked memrefs, as declared with and without `llvm.emit_c_interface`."""

    def unpacked(*fields: int) -> object:
        return function(*map(MemrefDescriptor.ranked, fields[::2], fields[1::2]))

    def packed(*pairs: int) -> object:
        return function(*map(MemrefDescriptor.unranked, pairs))

    yield name, Callback(unpacked, [SIZE, POINTER] * memrefs, result)
    yield _C_INTERFACE + name, Callback(packed, [POINTER] * memrefs, result)


def _print_shape(memref: MemrefDescriptor) -> None:
    write_output(f"Unranked Memref {_layout(memref)}\n")


def _print_unranked(dtype: np.dtype[Any], memref: MemrefDescriptor) -> None:
    write_output(f"Unranked Memref {_contents(dtype, memref)}")


def _print_ranked(dtype: np.dtype[Any], rank: int, descriptor: int) -> None:
    write_output(f"Memref {_contents(dtype, MemrefDescriptor.ranked(rank, descriptor))}")


def _layout(memref: MemrefDescriptor) -> str:
    return (
        f"base@ = {memref.base:#x} rank = {len(memref.sizes)} offset = {memref.offset} "
        f"sizes = {memref.sizes} strides = {memref.strides}"
    )


def _contents(dtype: np.dtype[Any], memref: MemrefDescriptor) -> str:
    return f"{_layout(memref)} data = \n{_nested(np.atleast_1d(memref.elements(dtype)))}\n"


def _nested(array: NDArray[Any], depth: int = 1) -> str:
    """Every item but the first is indented by its depth, even within a line."""
    if array.ndim == 1:
        separator, items = ", ", [_scalar(element) for element in array]
    else:
        separator, items = ", \n", [_nested(part, depth + 1) for part in array]
    return f"[{(separator + ' ' * depth).join(items)}]"


def _scalar(element: Any) -> str:
    """As a C++ stream prints it."""
    if isinstance(element, np.int8):
        return chr(int(element) % 256)
    if isinstance(element, np.integer):
        return str(element)
    if isinstance(element, np.complexfloating):
        return f"({_scalar(element.real)},{_scalar(element.imag)})"
    number = float(element)
    return "-nan" if math.isnan(number) and math.copysign(1, number) < 0 else f"{number:g}"


def _verify(dtype: np.dtype[Any], actual: MemrefDescriptor, expected: MemrefDescriptor) -> int:
    """The number of elements that differ, or -1 if the layouts do."""
    layouts = [(memref.offset, memref.sizes, memref.strides) for memref in (actual, expected)]
    if layouts[0] != layouts[1]:
        print(f"{_layout(actual)}\ndiffers from\n{_layout(expected)}", file=sys.stderr)
        return -1
    found, wanted = actual.elements(dtype), expected.elements(dtype)
    if tolerance := _RELATIVE_TOLERANCES.get(dtype):
        agree = np.isfinite(wanted) & np.isclose(found, wanted, rtol=tolerance, atol=0)
    else:
        agree = found == wanted
    return int(np.count_nonzero(~agree))
