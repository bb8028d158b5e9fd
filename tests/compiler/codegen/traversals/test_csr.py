"""The kernels that read a zero-copy view, on either toolchain."""

from dataclasses import replace

import pytest

from sparsewave.bundle.chips import Target
from sparsewave.bundle.errors import SparseWaveError
from sparsewave.compiler import compile_request
from sparsewave.runtime.execution import validation
from sparsewave.runtime.formats import csr_schedules
from sparsewave.runtime.operations import builtin, catalog


def spmm(chip):
    [workload] = catalog.workloads(builtin.spmm, "f32", "i64")
    _, merge_path = csr_schedules.kernels_for(workload, Target.of(chip)).requests()
    return merge_path


@pytest.mark.parametrize("chip", ["sm_90", "gfx942"])
def test_a_check_and_a_product_are_one_launch_each(chip):
    requests = next(validation.catalog(Target.of(chip))), spmm(chip)
    assert [len(compile_request(request).kernels) for request in requests] == [1, 1]


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"lanes": 3}, "a power of two up to 32 for 'lanes', not 3"),
        ({"vector": 16}, "a power of two up to 8 for 'vector', not 16"),
        ({"block_size": 384}, "a power of two up to 1024 for 'block_size', not 384"),
    ],
)
def test_a_tiling_that_cannot_work_is_refused(changes, message):
    request = spmm("sm_90")
    with pytest.raises(SparseWaveError, match=message):
        compile_request(replace(request, attributes=request.attributes | changes))
