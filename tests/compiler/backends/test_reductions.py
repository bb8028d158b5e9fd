"""Upstream's reductions and atomics give the right numbers, in whole waves and in part of one."""

import numpy as np
import pytest

from sparsewave.bundle.chips import Target
from sparsewave.bundle.elements import dtype_of
from sparsewave.compiler.ir.bindings import TOOLCHAIN
from tests.support.handwritten import assemble, machine_code, run_body

on_both = pytest.mark.parametrize("target", [Target.of("gfx1101"), Target.of("gfx942")], ids=str)
THREADS = 75


def applied(text, target, x, blocks=1):
    """`text` defines %r from %v."""
    y = np.zeros_like(x)
    body = f"%v = memref.load %x[%i] : !x\n{text}\nmemref.store %r, %y[%i] : !y"
    run_body(body, target, blocks, len(x) // blocks, x=x, y=y)
    return y


def numbers(element, count=THREADS):
    return np.random.default_rng(0).integers(-9, 10, count).astype(dtype_of(element))


def by_group(combine, x, groups):
    return np.array([combine.reduce(x[groups == group]) for group in groups], x.dtype)


@on_both
@pytest.mark.parametrize(
    ("kind", "element", "combine"),
    [("add", "f16", np.add), ("maximumf", "f64", np.maximum), ("xor", "i32", np.bitwise_xor)],
)
def test_subgroup_reduce(target, kind, element, combine):
    x = numbers(element)
    y = applied(f"%r = gpu.subgroup_reduce {kind} %v : ({element}) -> {element}", target, x)
    np.testing.assert_array_equal(y, by_group(combine, x, np.arange(THREADS) // target.wave_size))


POSITIVE_SUM = """%zero = arith.constant 0.0 : f32
    %positive = arith.cmpf ogt, %v, %zero : f32
    %r = scf.if %positive -> f32 {
      %sum = gpu.subgroup_reduce add %v : (f32) -> f32
      scf.yield %sum : f32
    } else {
      scf.yield %zero : f32
    }"""


@on_both
def test_subgroup_reduce_leaves_out_the_lanes_that_branched_away(target):
    x = numbers("f32")
    sums = by_group(np.add, x.clip(0), np.arange(THREADS) // target.wave_size)
    np.testing.assert_array_equal(applied(POSITIVE_SUM, target, x), np.where(x > 0, sums, 0))


@pytest.mark.skipif(TOOLCHAIN.llvm_version < 20, reason="has no clusters")
@on_both
def test_subgroup_reduce_by_clusters(target):
    x = numbers("f32")
    text = "%r = gpu.subgroup_reduce add %v cluster(size = 4, stride = 2) : (f32) -> f32"
    expected = by_group(np.add, x, np.arange(THREADS) & ~0b110)
    np.testing.assert_array_equal(applied(text, target, x), expected)


SUM_OF_MAXIMA = """%most = gpu.all_reduce maxsi %v uniform {} : (i32) -> i32
    %below = arith.subi %most, %v : i32
    %r = gpu.all_reduce %below {
    ^bb0(%left: i32, %right: i32):
      %sum = arith.addi %left, %right : i32
      "gpu.yield"(%sum) : (i32) -> ()
    } : (i32) -> i32"""


@on_both
@pytest.mark.parametrize("threads", [THREADS, 256])
def test_all_reduce(target, threads):
    x, block = numbers("i32", 2 * threads), np.arange(2 * threads) // threads
    expected = by_group(np.add, by_group(np.maximum, x, block) - x, block)
    np.testing.assert_array_equal(applied(SUM_OF_MAXIMA, target, x, blocks=2), expected)


@pytest.mark.parametrize(("text", "element"), [(POSITIVE_SUM, "f32"), (SUM_OF_MAXIMA, "i32")])
def test_nvidia_reduces_by_shuffles(text, element):
    body = f"%v = memref.load %x[%i] : !x\n{text}\nmemref.store %r, %y[%i] : !y"
    ptx = machine_code(body, {"x": element, "y": element}, Target.of("sm_90"), threads=THREADS)
    assert "shfl.sync.bfly" in ptx
    assert "shfl.sync.idx" in ptx
    assemble(ptx)


@on_both
def test_wave_queries(target):
    text = """%size = gpu.subgroup_size : index
        %wave = gpu.subgroup_id : index
        %waves = gpu.num_subgroups : index
        %all = affine.apply affine_map<(s, w, n) -> (s * 100 + w * 10 + n)>(%size, %wave, %waves)
        %r = arith.index_cast %all : index to i32"""
    size = target.wave_size
    expected = size * 100 + np.arange(THREADS) // size * 10 + -(-THREADS // size)
    np.testing.assert_array_equal(applied(text, target, numbers("i32")), expected)


def test_math_and_reductions_over_a_matrix():
    text = """%table = arith.constant dense<[[1.0, -2.0, 3.0], [-4.0, 5.0, -6.0]]> : vector<2x3xf32>
        %all = vector.broadcast %v : f32 to vector<2x3xf32>
        %products = arith.mulf %all, %table : vector<2x3xf32>
        %sizes = math.absf %products : vector<2x3xf32>
        %ones = arith.constant dense<1.0> : vector<3xf32>
        %sums = vector.multi_reduction <add>, %sizes, %ones [0] : vector<2x3xf32> to vector<3xf32>
        %r = vector.extract %sums[1] : f32 from vector<3xf32>"""
    x = numbers("f32")
    np.testing.assert_array_equal(applied(text, Target.of("gfx1101"), x), 7 * abs(x) + 1)


@on_both
def test_float_atomics_other_than_add(target):
    body = """%v = memref.load %x[%i] : !x
        %first = arith.constant 0 : index
        memref.atomic_rmw maximumf %v, %y[%first] : (f32, !y) -> f32
        memref.generic_atomic_rmw %y[%one] : !y {
        ^bb0(%old: f32):
          %new = arith.subf %old, %v : f32
          memref.atomic_yield %new : f32
        }"""
    x, y = numbers("f32"), np.zeros(2, "f4")
    run_body(body, target, threads=THREADS, x=x, y=y)
    np.testing.assert_array_equal(y, [x.max(), -x.sum()])
