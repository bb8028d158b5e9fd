"""Each check catches a planted fault, and lets the repaired kernel pass."""

import numpy as np
import pytest

from sparsewave.runtime.emulator import EmulationError
from tests.support.machine_code import run_snippet

WRITE_OWN = "v_lshlrev_b32 v6, 2, v0\nds_write_b32 v6, v0\n"
READ_OTHER_WAVE = "v_xor_b32 v7, 256, v6\nds_read_b32 v2, v7\n"
BARRIER = "s_waitcnt lgkmcnt(0)\ns_barrier\n"
SECOND_WAVE_TO = "v_readfirstlane_b32 s6, v0\ns_cmp_eq_u32 s6, 64\ns_cbranch_scc1 "
TWO_LOADS = "global_load_dword v6, v1, s[4:5]\nglobal_load_dword v7, v1, s[4:5]\n"


def run(body, chip="gfx942", **options):
    return run_snippet(body, chip, wave=64, threads=128, lds=512, **options)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("v_sad_u8 v2, v2, v2, v2", "'v_sad_u8 v2, v2, v2, v2' at 0x.*: unknown opcode"),
        ("v_add_f32_e64 v2, v2, v2 mul:2", "unknown modifier 'mul'"),
        ("v_mov_b32 v99, 0", "has only 16 registers"),
        ("s_trap 2", "trapped"),
        (
            "global_load_dword v2, v1, s[4:5] offset:13",
            "'global_load_dword .* 4 bytes at 0x.* offset 2045 of the nearest, which has 2048",
        ),
        ("global_store_dword v1, v2, s[4:5] offset:-4", "write of 4 bytes .* at offset -4 of"),
        ("v_mov_b32 v6, 0\nglobal_store_dword v6, v2, s[0:1]", "read-only"),
        ("global_load_dword v2, v[6:7], off", "outside every buffer"),
        ("global_atomic_add v1, v2, s[4:5] offset:2", "misaligned"),
        ("scratch_store_dword v1, v2, off", "outside the kernel's 0 bytes of scratch"),
        ("ds_write_b32 v1, v0", "outside the kernel's 512 bytes of LDS"),
        ("ds_read_b32 v2, v0", "never written"),
        (
            f"v_lshlrev_b32 v6, 2, v0\nds_write_b16 v6, v0\n{BARRIER}{READ_OTHER_WAVE}",
            "never written",
        ),
        (WRITE_OWN + READ_OTHER_WAVE, "LDS race: .* read at .* another wave's write"),
        (WRITE_OWN + BARRIER + READ_OTHER_WAVE + WRITE_OWN, "race: .* write at .* wave's read"),
        ("ds_write_b32 v2, v0", "LDS race: .* write at 0 from another wave's write"),
        (f"{SECOND_WAVE_TO}other\ns_barrier\ns_endpgm\nother: s_barrier", "not every wave reaches"),
        (f"{TWO_LOADS}s_waitcnt vmcnt(1)\nv_mov_b32 v2, v7", "v7 is used before the wait"),
        (f"{TWO_LOADS}s_waitcnt lgkmcnt(0)\nv_mov_b32 v6, 0", "v6 is used before the wait"),
        (
            f"{TWO_LOADS}{SECOND_WAVE_TO}past\ns_waitcnt vmcnt(0)\npast: v_mov_b32 v2, v6",
            "v6 is used before the wait",
        ),
        (
            "s_load_dword s6, s[4:5], 0\ns_load_dword s7, s[4:5], 0\n"
            "s_waitcnt lgkmcnt(1)\nv_mov_b32 v2, s6",
            "s6 is used before the wait for its scalar load",
        ),
        ("again: s_add_u32 s6, s6, 1\ns_branch again", "runaway loop"),
    ],
)
def test_a_planted_fault_is_reported(body, message):
    with pytest.raises(EmulationError, match=f"kernel 'k' on gfx942: .*{message}"):
        run(body, step_limit=1000)


@pytest.mark.parametrize("cohorts", [1, 4])
def test_barriers_cure_the_races(cohorts):
    body = WRITE_OWN + BARRIER + READ_OTHER_WAVE + BARRIER + WRITE_OWN
    np.testing.assert_array_equal(run(body, cohorts=cohorts)[0], np.arange(128) ^ 64)


def test_a_wave_that_has_ended_does_not_hold_up_a_barrier():
    body = f"{SECOND_WAVE_TO}stay\ns_endpgm\nstay: s_barrier\nv_mov_b32 v2, 1"
    assert run(body)[0].tolist() == [0] * 64 + [1] * 64


def test_a_wait_covers_the_older_loads():
    run(f"{TWO_LOADS}s_waitcnt vmcnt(1)\nv_mov_b32 v2, v6")
    store = f"{TWO_LOADS}global_store_dword v1, v2, s[4:5]\ns_waitcnt vmcnt(1)\nv_mov_b32 v2, v7"
    run(store)
    with pytest.raises(EmulationError, match="v7 is used before"):
        run(store, "gfx1101")  # There a store does not count.


def test_a_wait_may_cover_half_a_register():
    loads = "global_load_d16_hi_b16 v6, v1, s[4:5]\nglobal_load_d16_b16 v6, v1, s[4:5]\n"
    run(f"{loads}s_waitcnt vmcnt(1)\nglobal_store_d16_hi_b16 v1, v6, s[4:5]", "gfx1101")
    with pytest.raises(EmulationError, match="v6 is used before"):
        run(f"{loads}s_waitcnt vmcnt(1)\nglobal_store_b16 v1, v6, s[4:5]", "gfx1101")


def test_fresh_registers_hold_poison():
    assert np.isnan(run("v_mov_b32 v2, v7\nv_mov_b32 v3, s20")[:2].view(np.float32)).all()


def test_cohorts_expose_a_race_in_global_memory():
    body = """
        global_store_dword v1, v0, s[4:5] offset:4
        v_mov_b32 v3, v0
        v_xor_b32 v6, 1024, v1
        global_load_dword v2, v6, s[4:5] offset:4"""
    runs = [[run(body, seed=seed, cohorts=2)[0].tobytes() for seed in range(12)] for _ in range(2)]
    assert runs[0] == runs[1]
    assert len(set(runs[0])) == 3  # Either wave first, or both in step.
