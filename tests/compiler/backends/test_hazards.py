"""RDNA 4's waits for scalar registers."""

import pytest

from sparsewave.bundle.chips import Target
from sparsewave.bundle.code_object import read_code_object
from sparsewave.compiler import compile_request
from sparsewave.compiler.backends.amdgpu.hazards import add_alu_waits
from sparsewave.runtime.emulator.code.disassembly import disassemble
from sparsewave.runtime.execution import validation

SCALAR, VECTOR, VCC = (f"s_wait_alu {mask}" for mask in ("0xfffe", "0xf1ff", "0xfffd"))

GUARDED = {
    "a scalar write": ["s_mov_b32 s2, 1", "s_mov_b32 s4, s3", SCALAR, "v_mov_b32_e32 v0, s2"],
    "part of a pair": ["s_mov_b32 s3, 1", SCALAR, "s_lshl_b64 s[4:5], s[2:3], 2"],
    "one wait for all": ["s_mov_b32 s2, 1", "s_mov_b32 s3, 1", SCALAR, "v_f v0, s2", "v_f v0, s3"],
    "a carry": ["v_add_co_u32 v0, s2, s14, v0", VECTOR, "v_add_co_ci_u32_e64 v1, null, 0, v1, s2"],
    "a hidden vcc": [
        "v_cmp_eq_u32_e32 vcc_lo, 0, v0",
        VCC,
        "v_dual_mov_b32 v1, 0 :: v_dual_cndmask_b32 v2, v3, v4",
    ],
    "a branch": ["s_mov_b32 s2, 1", "v_readlane_b32 s3, v0, 0", "s_wait_alu 0xf1fe", "s_branch .L"],
    "a join": ["s_mov_b32 s2, 1", SCALAR, ".LBB0_1: ; a loop", "v_mov_b32_e32 v0, s2"],
    "reads alone": ["s_cmp_eq_u32 s2, 0", "v_cmpx_eq_u32_e64 s2, v0", "v_mov_b32_e32 v0, s2"],
    "a clause stays whole": ["s_mov_b32 s2, 1", "s_clause 0x1", "s_load_b32 s4, s[2:3], 0x0"],
}


def guarded(lines):
    return [line.strip() for line in add_alu_waits("\n".join(lines)).splitlines()]


@pytest.mark.parametrize("name", GUARDED)
def test_where_the_waits_go(name):
    assert guarded(line for line in GUARDED[name] if "s_wait_alu" not in line) == GUARDED[name]


@pytest.mark.parametrize("offset, moved", [("+4", "+8"), ("", "+4"), ("-12", "-8")])
def test_a_symbols_offset_counts_the_waits_since_getpc(offset, moved):
    add = "s_add_co_u32 s0, s0, f@rel32@lo"
    lines = guarded(["s_getpc_b64 s[0:1]", add + offset] * 2)
    assert [line for line in lines if "@" in line] == [add + moved] * 2


@pytest.mark.parametrize("wave_size", [32, 64])
def test_the_code_object_has_them_on_either_toolchain(wave_size):
    request = next(validation.catalog(Target.of("gfx1201", wave_size)))
    (kernel,) = compile_request(request, assembly=True).kernels
    lines = disassemble(kernel.code, read_code_object(kernel.code)).lines.values()
    assert sum("s_wait_alu" in line.text for line in lines) == kernel.assembly.count("s_wait_alu")
    assert "s_wait_alu" in kernel.assembly
