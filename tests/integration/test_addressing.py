"""Index types and addresses beyond what the shared cases reach."""

import numpy as np
import pytest

from sparsewave.bundle.chips import Target
from sparsewave.bundle.request import Operand, Request
from sparsewave.compiler import compile_request
from sparsewave.runtime.arrays import DeviceArray, Layout
from sparsewave.runtime.devices import open_device
from sparsewave.runtime.launcher import Launcher
from tests.support.launch import launch, mirror

TARGET = Target.of("gfx942")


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
