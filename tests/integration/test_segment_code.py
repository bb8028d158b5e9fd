"""What stands in for AMD timings: the instructions of the tuned SpMM, SDDMM and attention."""

import re

import pytest

from sparsewave.bundle.chips import Target
from sparsewave.bundle.formats.csr import MatrixTypes
from sparsewave.bundle.formats.tiling import Tiling
from sparsewave.compiler import compile_request
from tests.support import computations

GATHERS = {"spmm": 1, "sddmm": 1, "attention": 2}
"""The number of dense operands that each operation gathers from."""
TILINGS = {
    ("gfx1101", "f32"): Tiling(lanes=8, vector=4, vectors=2, chunk=4, block_size=128),
    ("gfx942", "f32"): Tiling(lanes=8, vector=4, vectors=2, chunk=4, block_size=256),
    ("gfx942", "f16"): Tiling(lanes=8, vector=8, vectors=1, chunk=4, block_size=256),
}
"""The planner's choices for 64 features."""
WIDE_LOAD = r"global_load_(?:b128|dwordx4)"


def kernel_of(operation, traversal, element, tiling, target):
    computation, types = getattr(computations, operation)(element), MatrixTypes(element, "i32")
    request = computations.request_for(computation, traversal, types, tiling, target)
    (kernel,) = compile_request(request, assembly=True).kernels
    return kernel


@pytest.mark.parametrize("chip, element", TILINGS)
@pytest.mark.parametrize("operation, gathers", GATHERS.items())
def test_machine_code(operation, gathers, chip, element):
    target, tiling = Target.of(chip), TILINGS[chip, element]
    kernel = kernel_of(operation, "segments", element, tiling, target)
    code = kernel.assembly

    assert kernel.resources.scratch_bytes == 0
    assert kernel.resources.registers * 3 <= target.chip.registers_per_lane
    assert not re.findall(r"\b(?:flat|scratch)_(?:load|store|atomic)\w*|\w*cmpswap\w*", code)
    assert not re.findall(r"ds_bpermute|atomic_(?:pk_)?add_f", code)
    assert "_dpp" in code
    # A step's dense loads are 16 bytes each, and all start before the first is awaited.
    in_flight = [len(re.findall(WIDE_LOAD, run)) for run in re.split(r"vmcnt\(0\)", code)]
    assert max(in_flight) >= tiling.chunk * tiling.vectors * gathers


@pytest.mark.parametrize("chip", ["gfx1101", "gfx942"])
@pytest.mark.parametrize("traversal, chunk", [("merge-path", 4), ("rowwise", 2)])
def test_machine_code_with_no_plan(traversal, chunk, chip):
    tiling = Tiling(lanes=8, vector=4, vectors=1, chunk=chunk, block_size=256)
    kernel = kernel_of("spmm", traversal, "f32", tiling, Target.of(chip))
    assert kernel.resources.scratch_bytes == 0
    assert not re.findall(r"\bflat_\w+|\w*cmpswap\w*|ds_bpermute", kernel.assembly)
    assert re.search(WIDE_LOAD, kernel.assembly)
