"""PTX, which no device here runs: its chip, and where its arguments go."""

import pytest

from sparsewave.bundle.chips import find_chip
from sparsewave.bundle.errors import InputError
from sparsewave.runner.binaries import Binary

PTX = b""".version 8.0
.target sm_80
.visible .entry kernel_0()
{}
.visible .entry kernel(
	.param .u8 kernel_param_0,
	.param .u64 .ptr .global .align 4 kernel_param_1,
	.param .f32 kernel_param_2,
	.param .align 16 .b8 kernel_param_3[16]
)
{}\0"""


def test_arguments_are_aligned_to_their_types():
    slots = [(0, 1, False), (8, 8, True), (16, 4, False), (32, 16, False)]
    assert Binary.read(PTX).layout("kernel") == (slots, 48)
    assert Binary.read(PTX).layout("kernel_0") == ([], 0)
    with pytest.raises(InputError, match="no kernel 'other'"):
        Binary.read(PTX).layout("other")


def test_ptx_is_for_any_nvidia_chip():
    assert Binary.read(PTX).runs_on(find_chip("sm_90"))
    assert not Binary.read(PTX).runs_on(find_chip("gfx942"))
