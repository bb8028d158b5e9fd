"""Instructions whose meaning is easy to get wrong, against results worked out by hand."""

import numpy as np
import pytest

from tests.support.machine_code import run_snippet

OLD = 777
"""What the destination held."""


def row_shift(lane, by, missing):
    return lane + by if 0 <= lane % 16 + by < 16 else missing


# v3 holds each lane's number and v2 holds OLD; the function gives v2 afterwards.
PERMUTATIONS = [
    ("gfx1101", 32, "v_mov_b32_dpp v2, v3 quad_perm:[1,2,3,0]", lambda n: n & ~3 | (n + 1) & 3),
    ("gfx1101", 32, "v_mov_b32_dpp v2, v3 row_shl:1", lambda n: row_shift(n, 1, OLD)),
    ("gfx1101", 32, "v_mov_b32_dpp v2, v3 row_shr:2 bound_ctrl:1", lambda n: row_shift(n, -2, 0)),
    ("gfx1101", 32, "v_mov_b32_dpp v2, v3 row_ror:1", lambda n: n & 16 | (n - 1) & 15),
    ("gfx1101", 32, "v_mov_b32_dpp v2, v3 row_share:3", lambda n: n & 16 | 3),
    (
        "gfx1101",
        32,
        "v_mov_b32_dpp v2, v3 dpp8:[7,6,5,4,3,2,1,0]",
        lambda n: 7 - n % 8 + n // 8 * 8,
    ),
    (
        "gfx1101",
        32,
        "s_mov_b32 exec_lo, 0x7\nv_mov_b32_dpp v2, v3 row_xmask:1",
        lambda n: {0: 1, 1: 0}.get(n, OLD),
    ),
    (
        "gfx942",
        64,
        "v_mov_b32_dpp v2, v3 row_mirror row_mask:0x2 bank_mask:0x8",
        lambda n: 47 - n if 28 <= n < 32 else OLD,
    ),
    (
        "gfx942",
        64,
        "v_mov_b32_dpp v2, v3 row_bcast:15 row_mask:0xa",
        lambda n: {1: 15, 3: 47}.get(n // 16, OLD),
    ),
    ("gfx942", 64, "v_mov_b32_dpp v2, v3 row_bcast:31", lambda n: 31 if n > 31 else OLD),
    (
        "gfx942",
        64,
        "v_mov_b32 v2, v3\nv_add_u32_dpp v2, v2, v2 wave_shr:1",
        lambda n: max(2 * n - 1, 0),
    ),
    ("gfx942", 64, "ds_swizzle_b32 v2, v3 offset:0x401f", lambda n: n ^ 16),
    ("gfx942", 64, "ds_swizzle_b32 v2, v3 offset:0x0907", lambda n: (n & 39 | 8) ^ 2),
    (
        "gfx942",
        64,
        "v_lshlrev_b32 v4, 2, v3\nds_bpermute_b32 v2, v4, v3 offset:20",
        lambda n: (n + 5) % 64,
    ),
    (
        "gfx1101",
        64,
        "v_lshlrev_b32 v4, 2, v3\nds_bpermute_b32 v2, v4, v3 offset:20",
        lambda n: n & 32 | (n + 5) % 32,
    ),
    (
        "gfx942",
        64,
        "v_lshlrev_b32 v4, 2, v3\nds_permute_b32 v2, v4, v3 offset:4",
        lambda n: (n - 1) % 64,
    ),
    (
        "gfx1101",
        32,
        "s_mov_b32 s6, 0x76543210\nv_permlanex16_b32 v2, v3, s6, 0",
        lambda n: (n & 16 ^ 16) + (n % 16 if n % 16 < 8 else 0),
    ),
    ("gfx1101", 64, "v_permlane64_b32 v2, v3", lambda n: n ^ 32),
    (
        "gfx942",
        64,
        "s_mov_b64 exec, 0x60\nv_readfirstlane_b32 s6, v3\nv_writelane_b32 v2, s6, 40",
        lambda n: 5 if n == 40 else OLD,
    ),
    (
        "gfx942",
        64,
        "v_mbcnt_lo_u32_b32 v2, 5, 0\nv_mbcnt_hi_u32_b32 v2, 1, v2",
        lambda n: (n > 0) + (n > 2) + (n > 32),
    ),
]


@pytest.mark.parametrize(("chip", "wave", "body", "expected"), PERMUTATIONS)
def test_values_cross_lanes(chip, wave, body, expected):
    result = run_snippet(body, chip, OLD, np.arange(wave), wave=wave)[0]
    assert result.tolist() == [expected(lane) for lane in range(wave)]


ONE_TWO, THREE_FOUR = 0x4000_3C00, 0x4400_4200
"""Pairs of f16, low half first."""

# v2 and on, before and after.
COMPUTATIONS = [
    ("gfx1101", "v_dual_mov_b32 v2, v3 :: v_dual_mov_b32 v3, v2", [1, 2], [2, 1]),
    ("gfx1101", "v_add_f16 v2, v3, v3", [THREE_FOUR, ONE_TWO], [0x4400_4000]),
    ("gfx942", "v_add_f16 v2, v3, v3", [THREE_FOUR, ONE_TWO], [0x4000]),
    (
        "gfx942",
        "v_pk_add_f16 v2, v2, v3 op_sel:[1,0] neg_hi:[0,1]",
        [ONE_TWO, THREE_FOUR],
        [0xC000_4500],
    ),
    ("gfx942", "v_pk_mov_b32 v[2:3], v[2:3], v[2:3] op_sel:[1,0]", [1, 2], [2, 1]),
    (
        "gfx942",
        "v_fma_mix_f32 v2, v2, -v3, 1.0 op_sel:[1,0,0] op_sel_hi:[1,1,0]",
        [ONE_TWO, THREE_FOUR],
        [0xC0A0_0000],
    ),
    (
        "gfx942",
        "v_add_u32_sdwa v2, sext(v3), v3 dst_sel:BYTE_1 dst_unused:UNUSED_SEXT"
        " src0_sel:BYTE_2 src1_sel:WORD_0",
        [9, 0x00FC_0001],
        [0xFFFF_FD00],
    ),
    ("gfx942", "v_accvgpr_write_b32 a1, v3\nv_accvgpr_read_b32 v2, a1", [1, 2], [2]),
    ("gfx942", "v_exp_f32 v2, v2", [0xC300_0000], [0]),  # 2**-128 is flushed.
    ("gfx1101", "s_mov_b32 m0, 2\nv_movrels_b32 v2, v3", [1, 2, 3, 4], [4]),
    (
        "gfx942",
        "s_set_gpr_idx_on 2, gpr_idx(DST)\nv_mov_b32 v2, v3\ns_set_gpr_idx_off\nv_mov_b32 v3, 9",
        [1, 2, 3],
        [1, 9, 2],
    ),
    ("gfx942", "v_dot4_u32_u8 v2, v3, v4, v2", [7, 0x0102_03FF, 0x0405_0602], [549]),
    ("gfx942", "v_dot2c_f32_f16 v2, v3, v4", [0x3F80_0000, ONE_TWO, THREE_FOUR], [0x4140_0000]),
    ("gfx1101", "v_cmpx_eq_u32 0, v2\nv_mov_b32 v2, 5", [1], [1]),
    # What LLVM 19's disassembler rejects or misreads in a newer compiler's code:
    # v_cvt_f16_f32 v2.h, v3
    ("gfx1101", ".long 0x7f041503", [ONE_TWO, 0x4080_0000], [0x4400_3C00]),
    # v_cndmask_b16 v2.l, v3.h, v3.l, vcc_lo
    ("gfx1101", "s_mov_b32 vcc_lo, 0\n.long 0xd65d0802, 0x01aa0703", [0, THREE_FOUR], [0x4400]),
    # v_mov_b16_e64 v2.h, 7
    ("gfx1101", ".long 0xd59c4002, 0x02010087", [1], [0x7_0001]),
    # v_swap_b16 v2.l, v2.h
    ("gfx1101", ".long 0x7e04cd82", [ONE_TWO], [0x3C00_4000]),
    # v_mul_lo_u32 v2, v2, v3, with the constant 0 as its unused third source
    ("gfx1101", ".long 0xd72c0002, 0x02020702", [6, 7], [42]),
]


@pytest.mark.parametrize(("chip", "body", "before", "after"), COMPUTATIONS)
def test_computations(chip, body, before, after):
    assert run_snippet(body, chip, *before)[: len(after), 0].tolist() == after
