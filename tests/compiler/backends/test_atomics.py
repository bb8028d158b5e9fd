"""The kernels that poll or hash, on NVIDIA, where a fence would slow them."""

import pytest

from sparsewave.bundle.chips import Target
from sparsewave.compiler import compile_request
from tests.support.algebra import POLLING_AND_HASHING, request_of


@pytest.mark.parametrize("routine", POLLING_AND_HASHING)
def test_ptx_has_atomics_and_no_fences(routine):
    kernels = compile_request(request_of(routine, Target.of("sm_90"))).kernels
    text = b"".join(kernel.code for kernel in kernels).decode()
    assert "atom." in text
    assert not any(mark in text for mark in ("acq_rel", "fence", "membar"))
