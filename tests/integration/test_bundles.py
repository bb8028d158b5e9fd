"""From MLIR to a bundle, whose machine code is launched from its manifest alone."""

from functools import partial

import numpy as np
import pytest

from sparsewave.bundle.chips import CHIPS
from sparsewave.bundle.elements import dtype_of
from sparsewave.compiler.ir.bindings import TOOLCHAIN
from sparsewave.runtime import emulator
from tests.support import bundles
from tests.support.bundles import (
    COLUMNS,
    EXPORTED,
    ROWS,
    assert_close,
    check_spmm,
    launch_by_manifest,
    manifest_of,
    program,
    spmm_case,
    spmm_program,
)

BOTH_CHIPS = pytest.mark.parametrize("chip", ["gfx1101", "gfx942"])
SOURCES = {
    "torch": (EXPORTED / "spmm.mlir").read_text(),
    "dialect": spmm_program(),
}
ATTENTION = (EXPORTED / "attention.mlir").read_text()


@pytest.fixture
def write(tmp_path):
    return partial(bundles.written, tmp_path)


@BOTH_CHIPS
@pytest.mark.parametrize("source", SOURCES)
def test_spmm(write, source, chip):
    folder = write(SOURCES[source], chip)
    for density in (0.3, 0):
        check_spmm(folder, density=density)


@BOTH_CHIPS
def test_attention(write, chip):
    folder = write(ATTENTION, chip)
    for kernel in manifest_of(folder)["kernels"]:
        name = kernel["name"]
        assert [a["name"] for a in kernel["args"]] == bundles.ATTENTION_KERNELS[name].split()
        assert (kernel["symbol"], kernel["code_object"]) == (name, f"kernels/{name}.hsaco")
        assert kernel["grid"] == ["ceil_div(n, 64) * 64", 1, 1]
    for density, gain, tolerance in ((0.3, 1, 1e-5), (0, 1, 0), (0.3, 3000, 1e-2)):
        buffers, expected = bundles.attention_case(density, gain)
        launch_by_manifest(folder, bundles.ATTENTION_LAUNCHES, buffers)
        assert_close(buffers["output"], expected, tolerance)
        for name in ("scores", "rowMaximum", "rowSum"):
            assert not np.isnan(buffers[name]).any(), name


@BOTH_CHIPS
def test_fused_attention(write, chip):
    folder = write(ATTENTION, chip, "--fused")
    assert len(manifest_of(folder)["kernels"]) == 1
    for density in (0.3, 0):
        buffers, expected = bundles.attention_case(density)
        launch_by_manifest(folder, [("sparse_attention_fused", ROWS)], buffers)
        assert_close(buffers["output"], expected)


@pytest.mark.parametrize("fused", [False, True])
def test_attention_in_half_precision(write, fused):
    folder = write(ATTENTION.replace("f32", "f16"), "gfx1101", *["--fused"] * fused)
    buffers, expected = bundles.attention_case()
    buffers |= {name: a.astype(np.float16) for name, a in buffers.items() if a.dtype.kind == "f"}
    launches = [("sparse_attention_fused", ROWS)] if fused else bundles.ATTENTION_LAUNCHES
    launch_by_manifest(folder, launches, buffers)
    assert_close(buffers["output"], expected, 1e-2)


def test_the_default_spmm_on_gfx1101(write):
    [kernel] = manifest_of(write(SOURCES["torch"]))["kernels"]
    names = ["rowOffsets", "columnIndices", "values", "rhs", "output"]
    assert kernel["args"] == [
        {"name": name, "type": "ptr", "offset": 8 * at, "size": 8} for at, name in enumerate(names)
    ]
    assert (kernel["symbol"], kernel["code_object"]) == ("main_kernel", "kernels.hsaco")
    assert kernel["kernarg_size"] == 40
    assert kernel["block"] == [64, 1, 1]
    assert kernel["grid"] == ["ceil_div(n, 2) * 64", 1, 1]


@pytest.mark.parametrize(
    ("width", "flags", "grid"),
    [
        (1, "", "ceil_div(n, 2) * 64"),
        (8, "", "ceil_div(n, 1) * 64"),
        (9, "", "ceil_div(n, 2) * 192"),
        (33, "--block-size 192 --tile-size 8", "ceil_div(n, 6) * 960"),
        (100, "--block-size 1024 --tile-size 32", "ceil_div(n, 8) * 1024"),
        (3, "--wavefront-size 64", "ceil_div(n, 1) * 64"),
        (3, "--mapping thread-per-output --block-size 7", "ceil_div(n, 7) * 7"),
    ],
)
def test_any_width_block_and_mapping(write, width, flags, grid):
    folder = write(spmm_program(width), "gfx1101", *flags.split())
    assert manifest_of(folder)["kernels"][0]["grid"][0] == grid
    check_spmm(folder, ROWS * width if "thread" in flags else ROWS, width=width)


@pytest.mark.parametrize(
    ("chip", "wave_size"),
    [
        (name, size)
        for name, chip in CHIPS.items()
        if chip.is_emulated and TOOLCHAIN.knows(chip)
        for size in chip.wave_sizes
    ],
)
def test_every_chip_and_wave_size(write, chip, wave_size):
    folder = write(spmm_program(), chip, f"--wavefront-size={wave_size}")
    assert manifest_of(folder)["target"] == chip
    assert manifest_of(folder)["kernels"][0]["sparsewave"]["wavefront_size"] == wave_size
    if emulator.needs_assembly(chip):
        pytest.skip(f"written and verified, but no disassembler here knows {chip}")
    check_spmm(folder)


@pytest.mark.parametrize(
    ("index", "value", "tolerance"), [("index", "f64", 1e-12), ("i16", "bf16", 5e-2)]
)
def test_other_types(write, index, value, tolerance):
    folder = write(spmm_program(index=index, value=value))
    buffers, expected = spmm_case()
    for name, array in buffers.items():
        buffers[name] = array.astype(dtype_of(value if array.dtype.kind == "f" else index))
    launch_by_manifest(folder, [("spmm", ROWS)], buffers)
    assert_close(buffers["output"], expected, tolerance)


def test_a_static_count_of_zero_nonzeros(write):
    check_spmm(write(spmm_program(nnz=0)), density=0)


@pytest.mark.parametrize("mapping", ["thread-per-row", "wave-per-row", "block-per-row"])
def test_spmv(write, mapping):
    folder = write(program("spmv", COLUMNS, ROWS), "gfx1101", "--mapping", mapping)
    buffers, expected = spmm_case(width=1)
    launch_by_manifest(folder, [("spmv", ROWS)], {**buffers, "vector": buffers["rhs"]})
    assert_close(buffers["output"], expected)


@pytest.mark.parametrize("depth", [5, 0])
def test_sddmm_with_a_constant_from_outside_its_region(write, depth):
    body = """{ ^bb0(%stored: f32, %dot: f32):
      %new = math.fma %two, %dot, %stored : f32
      sparsewave.yield %new : f32 }"""
    shapes = (f"{ROWS}x{depth}", f"{depth}x{COLUMNS}", "?")
    folder = write(program("sddmm", *shapes, body=body, head="%two = arith.constant 2.0 : f32"))
    stored, buffers = bundles.pattern(0.3)
    lhs, rhs = bundles.random(ROWS, depth), bundles.random(depth, COLUMNS)
    values, output = bundles.random(stored.sum()), bundles.poison(stored.sum())
    buffers |= {"values": values, "lhs": lhs, "rhs": rhs, "output": output}
    launch_by_manifest(folder, [("sddmm", ROWS)], buffers)
    assert_close(output, values + 2 * (lhs.astype(np.float64) @ rhs)[stored])
