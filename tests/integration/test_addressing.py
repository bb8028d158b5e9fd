"""Index types and addresses beyond what the shared cases reach."""

import mmap
from dataclasses import replace

import numpy as np
import pytest

from sparsewave import sparse
from sparsewave.bundle.chips import Target
from sparsewave.bundle.request import Operand, Request
from sparsewave.compiler import compile_request
from sparsewave.runtime.arrays import DeviceArray, Layout
from sparsewave.runtime.devices import open_device
from sparsewave.runtime.devices.emulator import EmulatorDevice
from sparsewave.runtime.execution.launcher import Launcher
from sparsewave.runtime.formats.mappings import FOR_VECTORS
from tests.support.launch import launch, mirror

TARGET = Target.of("gfx942")
NO_RESERVE = 0x4000  # MAP_NORESERVE, which Python names only from 3.13 on.


def product_request(operation, index, dense_rank, **options):
    dense = ("x", "y") if dense_rank == 1 else ("b", "c")
    operands = (
        Operand("offsets", index),
        Operand("columns", index),
        Operand("values", "f32"),
        *(Operand(name, "f32", (None,) * dense_rank) for name in dense),
    )
    return Request(operation, operands, TARGET, options=options)


@pytest.mark.parametrize(
    "mapping", ["thread-per-output", "wave-per-row-tile", "thread-per-position"]
)
def test_elements_past_four_billion_are_addressed(mapping):
    """Only the last two rows of B exist, so the emulator faults on an address that wrapped."""
    rows, width = 2**30, 8
    device = open_device(f"emulator:{TARGET.chip.name}")
    last_rows = np.arange(2 * width, dtype=np.float32).reshape(2, width)
    host = {
        "offsets": np.array([0, 2], np.int32),
        "columns": np.array([rows - 2, rows - 1], np.int32),
        "values": np.array([2, 3], np.float32),
        "b": last_rows,
        "c": np.zeros((1, width), np.float32),
    }
    operands = mirror(device, host)
    tail = operands["b"]
    layout = Layout(device, tail.dtype, (rows, width), (width, 1))
    operands["b"] = DeviceArray(layout, (tail.address - (rows - 2) * width * 4) % 2**64, tail)
    request = product_request("spmm", "i32", 2, **{"spmm-mapping": mapping})
    Launcher(device, request, compile_request(request))(operands)
    np.testing.assert_array_equal(operands["c"].to_numpy()[0], host["values"] @ last_rows)


@pytest.mark.parametrize("index", ["i8", "ui8", "si8"])
def test_narrow_indices_count_as_unsigned(index):
    program = compile_request(product_request("spmv", index, 1))
    x, y = np.arange(256, dtype=np.float32), np.zeros(2, np.float32)
    offsets, columns = (np.array(a, np.uint8).view(np.int8) for a in ([0, 1, 255], range(255)))
    operands = {"offsets": offsets, "columns": columns, "values": np.ones(255, np.float32)}
    launch(product_request("spmv", "i8", 1), program=program, **operands, x=x, y=y)
    assert y.tolist() == [0, sum(range(255))]


def lazily_mapped(device, shape, strides):
    """A host array of zeros that costs only the pages touched, and the device's view of it."""
    count = 1 + sum((extent - 1) * stride for extent, stride in zip(shape, strides, strict=True))
    span = np.frombuffer(mmap.mmap(-1, 4 * count, mmap.MAP_PRIVATE | NO_RESERVE), np.float32)
    host = np.lib.stride_tricks.as_strided(span, shape, [4 * stride for stride in strides])
    return host, DeviceArray(
        Layout(device, span.dtype, shape, strides), device.register(span), span
    )


@pytest.mark.parametrize("mapping", FOR_VECTORS)
def test_a_stride_past_four_billion(mapping):
    device, stride = EmulatorDevice(TARGET.chip.name), 2**32 + 3
    x, far_x = lazily_mapped(device, (3,), (stride,))
    y, far_y = lazily_mapped(device, (2,), (stride,))
    x[:], y[:] = [1, 10, 100], np.nan
    stored = {"offsets": np.int32([0, 1, 3]), "columns": np.int32([2, 0, 1])}
    operands = mirror(device, stored | {"values": np.float32([2, 3, 4])})
    request = product_request("spmv", "i32", 1, **{"spmv-mapping": mapping})
    strided = (replace(operand, strides=(None,)) for operand in request.operands[3:])
    request = replace(request, operands=(*request.operands[:3], *strided))
    Launcher(device, request, compile_request(request))(operands | {"x": far_x, "y": far_y})
    assert y.tolist() == [200, 43]


@pytest.mark.parametrize("operation", ["spmm", "sddmm", "attention"])
def test_planned_kernels_reach_past_four_billion_elements(operation):
    """The indices fit in 32 bits, and their products with the width do not."""
    device, columns, width = EmulatorDevice(TARGET.chip.name), 2**26 + 5, 64
    host, dense = lazily_mapped(device, (columns, width), (width, 1))
    host[-2:] = last_rows = np.arange(2 * width).reshape(2, width)
    A = sparse.upload_csr([0, 2], [columns - 2, columns - 1], [2, 3], (1, columns), "f32", device)
    if operation == "spmm":
        result, expected = sparse.spmm(A, dense).to_numpy()[0], [2, 3] @ last_rows
    elif operation == "sddmm":
        result = sparse.sddmm(A, np.ones((1, width), int), dense.transposed()).to_scipy().data
        expected = [2, 3] * last_rows.sum(axis=1)
    else:
        result = sparse.attention(A, np.zeros((1, width), int), dense, dense).to_numpy()[0]
        expected = last_rows.mean(axis=0)
    np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize("mapping", FOR_VECTORS)
def test_columns_may_be_unsorted_and_repeated(mapping):
    stored = {"offsets": np.int32([0, 3, 3, 4]), "columns": np.int32([2, 0, 2, 1])}
    x, y = np.float32([1, 10, 100]), np.full(3, np.nan, np.float32)
    request = product_request("spmv", "i32", 1, **{"spmv-mapping": mapping})
    launch(request, **stored, values=np.float32([1, 2, 4, 8]), x=x, y=y)
    assert y.tolist() == [502, 0, 80]
