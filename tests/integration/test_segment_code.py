"""What stands in for AMD timings: the instructions of the tuned SpMM, SDDMM and attention."""

import re

import pytest

from sparsewave.bundle.chips import Target
from sparsewave.bundle.layouts import segments as layout
from sparsewave.compiler import compile_request
from sparsewave.runtime.planning import segment_schedules
from sparsewave.runtime.planning.plan import Types
from sparsewave.runtime.unplanned import schedule as unplanned
from tests.support.spmv_cases import matrix_with

OPERATIONS = {
    # Each has its request, and the dense operands that it gathers from.
    "spmm": (layout.spmm_request, 1),
    "sddmm": (layout.sddmm_request, 1),
    "attention": (layout.attention_request, 2),
}
WIDE_LOAD = r"global_load_(?:b128|dwordx4)"


@pytest.mark.parametrize(
    "chip, element", [("gfx1101", "f32"), ("gfx942", "f32"), ("gfx942", "f16")]
)
@pytest.mark.parametrize("operation", OPERATIONS)
def test_machine_code(operation, chip, element):
    (request, gathers), target = OPERATIONS[operation], Target.of(chip)
    csr = matrix_with([1], 1, element)
    tiling = segment_schedules.choose(operation, csr, target, (64,), aligned=True).tiling
    (kernel,) = compile_request(request(element, "i32", tiling, target), assembly=True).kernels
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
@pytest.mark.parametrize("make", unplanned.REQUESTS)
def test_machine_code_with_no_plan(make, chip):
    request = make(Types("f32", "i32"), unplanned.tiling_for(4, 32, True), Target.of(chip))
    (kernel,) = compile_request(request, assembly=True).kernels
    assert kernel.resources.scratch_bytes == 0
    assert not re.findall(r"\bflat_\w+|\w*cmpswap\w*|ds_bpermute", kernel.assembly)
    assert re.search(WIDE_LOAD, kernel.assembly)
