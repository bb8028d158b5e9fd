"""sparsewave-compile with the real SPIR-V tools."""

from pathlib import Path

import numpy as np
import pytest

from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.devices import ArgumentBuffer, open_device
from sparsewave.runtime.devices.device import Launch
from tests.support.driver import SPIRV, SPMV_LINE, Driver
from tests.support.spirv import disassembled, lines_of, need, opencl_device, validate

CALLER = """gpu.module @caller {
  func.func private @twice(f32) -> f32
  gpu.func @double(%x: memref<?xf32>) kernel {
    %i = gpu.thread_id x
    %a = memref.load %x[%i] : memref<?xf32>
    %b = func.call @twice(%a) : (f32) -> f32
    memref.store %b, %x[%i] : memref<?xf32>
    gpu.return
  }
}"""
LIBRARY = """gpu.module @library {
  func.func @twice(%a: f32) -> f32 {
    %sum = arith.addf %a, %a : f32
    return %sum : f32
  }
}"""


@pytest.fixture
def driver(tmp_path, monkeypatch, capfd):
    need("spirv-link")
    (tmp_path / "caller.mlir").write_text(CALLER)
    (tmp_path / "library.mlir").write_text(LIBRARY)
    return Driver(tmp_path, monkeypatch, capfd)


def read(name):
    return Path(name).read_bytes()


def run_kernel(file, symbol, *operands, threads):
    """Passes each array as a descriptor, and returns the last."""
    device = open_device(opencl_device())
    words, arrays = [], []
    for operand in operands:
        if isinstance(operand, int):
            words.append(operand)
        else:
            arrays.append(DeviceArray.from_numpy(device, operand))
            words += [arrays[-1].address, arrays[-1].address, 0, len(operand), 1]
    arguments = ArgumentBuffer(8 * len(words), range(0, 8 * len(words), 8))
    arguments.data.raw = np.array(words, np.uint64).tobytes()
    launch = Launch(device.load(read(file), symbol), (1, 1, 1), (threads, 1, 1), arguments)
    device.prepare(launch)(0)
    return arrays[-1].to_numpy().tolist()


@pytest.mark.parametrize("bits", [32, 64])
def test_separately_compiled_modules_link_into_a_valid_one(driver, bits):
    target = f"--target spirv{bits}-unknown-unknown"
    driver.run(f"{target} -c spmv.mlir -O0 --spmv-mapping=wave-per-position")
    driver.run(f"{target} -c other.mlir --spmv-mapping=block-per-row")
    driver.run(f"{target} spmv.spv other.spv")
    text = disassembled(read("a.spvbin"))
    assert f"OpMemoryModel Physical{bits} OpenCL" in text
    for name in ("spmv_kernel", "spmv_kernel_0", "other_kernel"):
        assert f'OpEntryPoint Kernel %{name} "{name}"' in text


def test_a_linked_module_runs(driver):
    driver.run(f"{SPIRV} spmv.mlir other.mlir caller.mlir library.mlir")
    validate(read("a.spvbin"))
    csr = np.int32([0, 2, 2, 3]), np.int32([0, 1, 1]), np.float32([1, 2, 3])
    x, y = np.float32([10, 100]), np.full(3, np.nan, np.float32)
    assert run_kernel("a.spvbin", "other_kernel", *csr, x, y, 3, threads=256) == [210, 0, 300]
    assert run_kernel("a.spvbin", "double", x, threads=2) == [20, 200]


def test_an_unresolved_function_needs_partial_linkage(driver):
    assert "twice" in driver.fails(f"{SPIRV} caller.mlir")
    driver.run(f"{SPIRV} caller.mlir -Xspirv-link --allow-partial-linkage")
    assert 'LinkageAttributes "twice" Import' in disassembled(read("a.spvbin"))


def test_a_library_keeps_its_exports(driver):
    driver.run(f"{SPIRV} library.mlir spmv.mlir --create-library")
    assert 'LinkageAttributes "twice" Export' in disassembled(read("a.spv"))


def test_what_cannot_make_a_program_is_refused(driver):
    Path("empty.spv").touch()
    assert "'empty.spv' is too short" in driver.fails(f"{SPIRV} spmv.mlir empty.spv")
    assert "no kernel; link them with --create-library" in driver.fails(f"{SPIRV} library.mlir")
    assert not Path("a.spvbin").exists()


def test_line_information_survives_linking(driver):
    driver.run(f"{SPIRV} -c -g spmv.mlir other.mlir")
    driver.run(f"{SPIRV} spmv.spv other.spv")
    validate(read("a.spvbin"))
    places = {("spmv.mlir", SPMV_LINE, 3), ("other.mlir", SPMV_LINE + 1, 3)}
    assert lines_of(read("a.spvbin")) == places


def test_text(driver):
    driver.run(f"{SPIRV} -S spmv.mlir --save-temps")
    assert Path("spmv.spt").read_text() == disassembled(read("spmv.spv"))


def test_bitcode_both_ways(driver):
    need("llvm-spirv")
    driver.run(f"{SPIRV} -c library.mlir caller.mlir")
    driver.run(f"{SPIRV} -emit-llvm library.spv")
    assert read("library.bc").startswith(b"BC\xc0\xde")
    driver.run(f"{SPIRV} caller.spv library.bc spmv.mlir -Xspirv-trans --spirv-max-version=1.0")
    validate(read("a.spvbin"))
    assert run_kernel("a.spvbin", "double", np.float32([3, 4]), threads=2) == [6, 8]


def test_a_module_with_subgroups_links_with_one_without(driver):
    driver.run(f"{SPIRV} spmv.mlir library.mlir --chip spirv-subgroups --spmv-mapping wave-per-row")
    assert "; Version: 1.3" in disassembled(read("a.spvbin"))


def test_bitcode_of_a_newer_version_links(driver):
    need("llvm-spirv")
    driver.run(f"{SPIRV} -emit-llvm other.mlir --spmv-mapping wave-per-position")
    driver.run(f"{SPIRV} other.bc spmv.mlir --spmv-mapping wave-per-row")
    assert "; Version: 1.4" in disassembled(read("a.spvbin"))
    csr = np.int32([0, 2, 2, 3]), np.int32([0, 1, 1]), np.float32([1, 2, 3])
    x, y = np.float32([10, 100]), np.full(3, np.nan, np.float32)
    assert run_kernel("a.spvbin", "spmv_kernel", *csr, x, y, 3, threads=256) == [210, 0, 300]
