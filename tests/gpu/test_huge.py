"""Counts past 2^31. These need 32 GiB on the GPU, and the last one 64 GiB on the host."""

import os

import pytest

from tests.support import huge_cases

SIZE = 2**31

pytestmark = pytest.mark.skipif("SPARSEWAVE_HUGE" not in os.environ, reason="needs SPARSEWAVE_HUGE")


@pytest.mark.parametrize("mapping", huge_cases.SPMM_MAPPINGS)
def test_spmm_with_that_many_outputs(gpu, mapping):
    huge_cases.check_spmm(gpu, SIZE, mapping)


@pytest.mark.parametrize("mapping", huge_cases.SPMV_MAPPINGS)
def test_spmv_with_that_many_entries(gpu, mapping):
    huge_cases.check_spmv_kernel(gpu, SIZE, mapping)


def test_planned_spmv_with_that_many_entries(gpu):
    huge_cases.check_planned_spmv(gpu, SIZE)
