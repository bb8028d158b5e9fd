"""The kernels that poll or hash compile for the chips that the emulator does not run."""

import pytest

from sparsewave.bundle.chips import Target
from sparsewave.compiler import compile_request
from sparsewave.runtime.algebra import spgemm, triangular
from tests.support.spirv import validate

TYPES = {"I": ["i32"], "K": ["i32"], "V": ["f64"]}
EACH_ROUTINE = pytest.mark.parametrize("routine", [spgemm._COLUMNS, triangular._SUBSTITUTE["c"]])


def codes(routine, chip):
    [request] = routine.requests(Target.of(chip), TYPES)
    return [kernel.code for kernel in compile_request(request).kernels]


@EACH_ROUTINE
def test_ptx_has_atomics_and_no_fences(routine):
    text = b"".join(codes(routine, "sm_90")).decode()
    assert "atom." in text
    assert not any(mark in text for mark in ("acq_rel", "fence", "membar"))


@EACH_ROUTINE
def test_spirv_is_valid(routine):
    for code in codes(routine, "spirv"):
        validate(code)
