"""The operations of the path with no plan, on either toolchain."""

from dataclasses import replace

import pytest

from sparsewave.bundle.chips import Target
from sparsewave.bundle.errors import SparseWaveError
from sparsewave.compiler import compile_request
from sparsewave.runtime.planning.plan import Types
from sparsewave.runtime.unplanned import schedule


def spmm(chip):
    tiling = schedule.tiling_for(4, 32, True)
    return schedule.merged_request(Types("f32", "i64"), tiling, Target.of(chip))


@pytest.mark.parametrize("chip", ["sm_90", "gfx942"])
def test_a_check_and_a_product_are_one_launch_each(chip):
    requests = schedule.check_request("i32", Target.of(chip)), spmm(chip)
    assert [len(compile_request(request).kernels) for request in requests] == [1, 1]


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"lanes": 3}, "'lanes' must divide 'block_size'"),
        ({"vector": 8}, "'vector' must divide"),
        ({"block_size": 384}, "must be a power of two"),
    ],
)
def test_a_tiling_that_cannot_work_is_refused(changes, message):
    request = spmm("sm_90")
    with pytest.raises(SparseWaveError, match=message):
        compile_request(replace(request, attributes=request.attributes | changes))
