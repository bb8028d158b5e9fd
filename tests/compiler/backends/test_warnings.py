"""What the tools warn of when they compile for AMD."""

from pathlib import Path

import pytest

from sparsewave.bundle.code_object import read_code_object
from sparsewave.compiler.ir.bindings import TOOLCHAIN
from sparsewave.tools import bundle, opt
from tests.support.bundles import spmm_program
from tests.support.driver import Driver

TILES = "wide.mlir --target amdgcn-amd-amdhsa --chip gfx906 --spmm-mapping wave-per-row-tile"
SPILLING = f"{TILES} --spmm-tile-size 32 --spmm-block-size 1024"


@pytest.fixture
def driver(tmp_path, monkeypatch, capfd):
    (tmp_path / "wide.mlir").write_text(spmm_program(64, value="f64"))
    return Driver(tmp_path, monkeypatch, capfd)


def test_compile_warns_of_a_spill_with_the_code_objects_count(driver):
    said = driver.run(SPILLING)
    count = read_code_object(Path("a.out").read_bytes()).kernel("layer_kernel").spilled_registers
    assert f"warning: kernel 'layer_kernel' spills {count} vector registers" in said
    assert driver.run(f"{SPILLING} -S") == said
    assert driver.run(TILES) == driver.run(f"{TILES} -S") == ""


@pytest.mark.parametrize("tile_size, spills", [(32, True), (4, False)])
def test_bundle_warns_of_a_spill(driver, capfd, tile_size, spills):
    arguments = f"wide.mlir --chip gfx906 -o out --block-size 1024 --tile-size {tile_size}"
    assert bundle.main(arguments.split()) == 0
    assert ("warning: kernel 'layer_kernel' spills" in capfd.readouterr().err) == spills


def test_xnack_is_either_in_the_code_or_warned_of(driver, capfd):
    pipeline = "--sparsewave-to-amdgpu-pipeline=chip=gfx942 features=+xnack binary-format=isa"
    assert opt.main(["spmv.mlir", pipeline]) == 0
    output, said = capfd.readouterr()
    is_taken = TOOLCHAIN.llvm_version == 19
    assert ("gfx942:xnack+" in output) == is_taken
    assert said.count("warning: feature '+xnack' is ignored") == (0 if is_taken else 1)
