"""Shuffles and DPP move the right lanes on every generation of AMD chip."""

import numpy as np
import pytest

from sparsewave.bundle.chips import Target
from sparsewave.bundle.elements import dtype_of
from tests.support.handwritten import assemble, machine_code, run_body

TARGETS = [
    Target.of(chip, wave_size)
    for chip, sizes in {
        "gfx942": [64],
        "gfx1030": [32, 64],
        "gfx1101": [32, 64],
        "gfx1201": [64],
    }.items()
    for wave_size in sizes
]
everywhere = pytest.mark.parametrize("target", TARGETS, ids=str)
THREADS = 128
THREAD = np.arange(THREADS)


def each_move(moves):
    """Each move defines %m from %v, and gets its own row of %y."""
    lines = ["%v = memref.load %x[%i] : !x", "%true = arith.constant true"]
    for row, move in enumerate(moves):
        lines.append(f"""scf.if %true {{
            {move}
            %row = arith.constant {row * THREADS} : index
            %at = arith.addi %row, %i : index
            memref.store %m, %y[%at] : !y
        }}""")
    return "\n".join(lines)


def moved(moves, target, x, **others):
    y = np.zeros(len(moves) * THREADS, x.dtype)
    run_body(each_move(moves), target, threads=THREADS, x=x, y=y, **others)
    return y.reshape(-1, THREADS)


def shuffle(mode, offset, width, element="i32"):
    return f"""%offset = arith.constant {offset} : i32
               %width = arith.constant {width} : i32
               %m, %valid = gpu.shuffle {mode} %v, %offset, %width : {element}"""


@everywhere
def test_every_constant_xor(target):
    masks = range(target.wave_size)
    y = moved([shuffle("xor", m, target.wave_size) for m in masks], target, THREAD.astype("i4"))
    np.testing.assert_array_equal(y, [THREAD ^ mask for mask in masks])


@everywhere
@pytest.mark.parametrize("element", ["f32", "f64"])
def test_shifts_and_broadcasts(target, element):
    width = target.wave_size
    lane, x = THREAD % width, np.random.default_rng(0).random(THREADS).astype(dtype_of(element))
    cases = {}
    for k in (1, 5, 16, width - 1):
        cases["up", k] = np.where(lane >= k, THREAD - k, THREAD)
        cases["down", k] = np.where(lane + k < width, THREAD + k, THREAD)
        cases["idx", k] = THREAD - lane + k
    y = moved([shuffle(*case, width, element) for case in cases], target, x)
    np.testing.assert_array_equal(y, x[list(cases.values())])


@everywhere
def test_each_lane_chooses_its_source(target):
    width = target.wave_size
    chosen = np.random.default_rng(0).integers(-2, width + 2, THREADS, dtype="i4")
    move = f"""%offset = memref.load %chosen[%i] : !chosen
               %width = arith.constant {width} : i32
               %read, %valid = gpu.shuffle idx %v, %offset, %width : i32
               %none = arith.constant -1 : i32
               %m = arith.select %valid, %read, %none : i32"""
    (y,) = moved([move], target, THREAD.astype("i4"), chosen=chosen)
    expected = np.where((chosen >= 0) & (chosen < width), THREAD - THREAD % width + chosen, -1)
    np.testing.assert_array_equal(y, expected)


def butterfly(width):
    """Only the first lane stores, which tempts LLVM to sink the last steps into the branch."""
    lines = ["%s1 = memref.load %x[%i] : !x", f"%width = arith.constant {width} : i32"]
    for step in range(width.bit_length() - 1):
        k = 2**step
        lines.append(f"""%k{k} = arith.constant {k} : i32
            %o{k}, %valid{k} = "gpu.shuffle"(%s{k}, %k{k}, %width)
              {{mode = #gpu<shuffle_mode xor>, sparsewave.uniform}} : (f32, i32, i32) -> (f32, i1)
            %s{2 * k} = arith.addf %s{k}, %o{k} : f32""")
    lines.append(f"""%lane = gpu.lane_id
        %first = arith.cmpi ult, %lane, %one : index
        scf.if %first {{ memref.store %s{width}, %y[%i] : !y }}""")
    return "\n".join(lines)


@everywhere
def test_reductions_stay_out_of_lds(target):
    width, x, y = target.wave_size, THREAD.astype("f4") ** 2, np.zeros(THREADS, "f4")
    run_body(butterfly(width), target, threads=THREADS, x=x, y=y)
    np.testing.assert_array_equal(y[::width], x.reshape(-1, width).sum(axis=1))
    code = machine_code(butterfly(width), {"x": "f32", "y": "f32"}, target)
    assert code.count("v_add_f32_dpp") == 4
    assert "ds_bpermute" not in code


def test_nvidia_shuffles_whole_warps_a_word_at_a_time():
    moves = [shuffle(mode, 3, 32, "f64") for mode in ("xor", "up", "down", "idx")]
    ptx = machine_code(each_move(moves), {"x": "f64", "y": "f64"}, Target.of("sm_90"))
    assert [ptx.count(f"shfl.sync.{mode}.b32") for mode in ("bfly", "up", "down", "idx")] == [2] * 4
    assemble(ptx)


@pytest.mark.parametrize("chip", ["gfx942", "gfx1101"])
@pytest.mark.parametrize("element", ["f16", "i32", "f64"])
def test_dpp(chip, element):
    column, x = THREAD % 16, (THREAD + 1).astype(dtype_of(element))
    cases = {
        "row_shl(1 : i32) {bound_ctrl = true}": np.where(column < 15, x + 1, 0),
        "row_shr(2 : i32)": np.where(column >= 2, x - 2, x),
        "quad_perm([1 : i32, 0 : i32, 3 : i32, 2 : i32])": x[THREAD ^ 1],
        "row_mirror {row_mask = 1 : i32}": np.where(
            THREAD % Target.of(chip).wave_size < 16, x[THREAD ^ 15], x
        ),
    }
    moves = [f"%m = amdgpu.dpp %v %v {pattern} : {element}" for pattern in cases]
    np.testing.assert_array_equal(moved(moves, Target.of(chip), x), list(cases.values()))
