"""Kernels in upstream MLIR, which reach what the dialect's own do not."""

import ml_dtypes
import numpy as np
import pytest
import scipy.special

from sparsewave.bundle.chips import Target
from sparsewave.bundle.elements import element_of
from sparsewave.compiler.ir.diagnostics import CompileError
from sparsewave.runtime.devices import open_device
from tests.support.handwritten import compile_body, run_body
from tests.support.spirv import opencl_device

PORTABLE = Target.of("spirv")
F32 = np.array([np.nan, -np.inf, -2.5, -0.0, 0.0, 0.5, 1.5, np.inf], np.float32)
I32 = np.array([-(2**31), -77, -3, -1, 1, 5, 31, 2**31 - 1], np.int32)


def run(body, target=PORTABLE, **settings):
    run_body(body, target, device=opencl_device(), **settings)


def table(expressions, source, result, **operands):
    """A row of results for each MLIR expression, in which each operand has its own name."""
    count = len(next(iter(operands.values())))
    lines = [f"%{name} = memref.load %{name}s[%i] : !{name}s" for name in operands]
    for at, expression in enumerate(expressions):
        lines += [
            expression.replace("%r", f"%r{at}").replace("T", source),
            f"%row{at} = arith.constant {at * count} : index",
            f"%at{at} = arith.addi %row{at}, %i : index",
            f"memref.store %r{at}, %out[%at{at}] : !out",
        ]
    out = np.zeros(len(expressions) * count, result)
    arrays = {f"{name}s": array for name, array in operands.items()}
    run("\n".join(lines), threads=count, out=out, **arrays)
    return out.reshape(-1, count)


def pairs(values):
    return np.repeat(values, len(values)), np.tile(values, len(values))


def comparisons(operation, predicates):
    widened = "%r = arith.extui %rb : i1 to i8"
    return [f"%rb = arith.{operation} {name}, %a, %b : T\n{widened}" for name in predicates]


ORDERS = {"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal}


def test_float_comparisons():
    a, b = pairs(F32)
    has_nan = np.isnan(a) | np.isnan(b)
    expected = {"ord": ~has_nan, "uno": has_nan}
    expected |= {"false": np.zeros_like(has_nan), "true": np.ones_like(has_nan)}
    for name, compare in (ORDERS | {"eq": np.equal, "ne": np.not_equal}).items():
        expected |= {f"o{name}": compare(a, b) & ~has_nan, f"u{name}": compare(a, b) | has_nan}
    actual = table(comparisons("cmpf", expected), "f32", np.int8, a=a, b=b)
    np.testing.assert_array_equal(actual, list(expected.values()))


def test_integer_comparisons():
    a, b = pairs(I32)
    expected = {"eq": a == b, "ne": a != b}
    for name, compare in ORDERS.items():
        expected |= {f"s{name}": compare(a, b), f"u{name}": compare(a.view("u4"), b.view("u4"))}
    actual = table(comparisons("cmpi", expected), "i32", np.int8, a=a, b=b)
    np.testing.assert_array_equal(actual, list(expected.values()))


def test_integer_arithmetic():
    a, b = pairs(I32[1:])
    ua, ub = a.view("u4"), b.view("u4")
    binary = {
        "divsi": (a - np.fmod(a, b)) // b,
        "remsi": np.fmod(a, b),
        "floordivsi": a // b,
        "divui": ua // ub,
        "remui": ua % ub,
        "maxui": np.maximum(ua, ub),
        "minui": np.minimum(ua, ub),
        "maxsi": np.maximum(a, b),
        "minsi": np.minimum(a, b),
    }
    unary = {
        "absi": abs(a),
        "ctpop": np.bitwise_count(ua),
        "cttz": np.bitwise_count(~ua & (ua - 1)),
        "ctlz": [32 - int(number).bit_length() for number in ua],
    }
    expressions = [f"%r = arith.{name} %a, %b : T" for name in binary]
    expressions += [f"%r = math.{name} %a : T" for name in unary]
    expected = np.array([*binary.values(), *unary.values()]).astype(np.int32)
    np.testing.assert_array_equal(table(expressions, "i32", np.int32, a=a, b=b), expected)


def test_math():
    a, b = pairs(F32)
    names = "ceil cos exp exp2 expm1 floor log log10 log1p log2 sin sqrt tan tanh trunc"
    with np.errstate(all="ignore"):
        unary = {name: getattr(np, name)(a) for name in names.split()}
        unary |= {"absf": abs(a), "atan": np.arctan(a), "rsqrt": 1 / np.sqrt(a)}
        unary |= {"roundeven": np.rint(a), "round": np.trunc(a + np.copysign(0.5, a))}
        unary |= {"erf": scipy.special.erf(a)}
        binary = {
            "math.powf": a**b,
            "math.copysign": np.copysign(a, b),
            "arith.remf": np.fmod(a, b),
        }
    binary |= {"arith.maximumf": np.maximum(a, b), "arith.maxnumf": np.fmax(a, b)}
    binary |= {"arith.minimumf": np.minimum(a, b), "arith.minnumf": np.fmin(a, b)}
    expressions = [f"%r = math.{name} %a : T" for name in unary]
    expressions += [f"%r = {name} %a, %b : T" for name in binary]
    expected = {**unary, **binary}
    for name, row in zip(expected, table(expressions, "f32", np.float32, a=a, b=b), strict=True):
        np.testing.assert_allclose(row, expected[name], rtol=2e-6, err_msg=name)


@pytest.mark.parametrize("element, dtype", [("f16", np.float16), ("bf16", ml_dtypes.bfloat16)])
def test_narrow_floats_round_to_the_nearest_even(element, dtype):
    ties = [1 + odd * 2.0**-bits for odd in (1, 3) for bits in (8, 11)]
    a = np.array([*F32, *ties, 65520, 3.4e38, 1e-7, -0.1], np.float32)
    rounded = f"%rn = arith.truncf %a : T to {element}"
    rows = [rounded.replace("%rn", "%r"), f"{rounded}\n%r = arith.mulf %rn, %rn : {element}"]
    with np.errstate(over="ignore"):
        expected = np.array([a.astype(dtype), a.astype(dtype) * a.astype(dtype)])
    np.testing.assert_array_equal(
        table(rows, "f32", dtype, a=a).astype("f4"), expected.astype("f4")
    )


SHUFFLE = """
%c32 = arith.constant 32 : i32
%c3 = arith.constant 3 : i32
%a = memref.load %x[%i] : !x
%moved, %valid = gpu.shuffle MODE %a, %c3, %c32 : f64
%negated = arith.negf %moved : f64
%result = arith.select %valid, %moved, %negated : f64
memref.store %result, %x[%i] : !x"""


@pytest.mark.parametrize("chip", ["spirv", "spirv-subgroups"])
@pytest.mark.parametrize("mode", ["xor", "up", "down", "idx"])
def test_shuffles(chip, mode, monkeypatch):
    """PoCL has subgroups, which are right as long as they all take one path."""
    monkeypatch.setattr(open_device(opencl_device()), "target", Target.of(chip))
    lane = np.arange(64) % 32
    source = {"xor": lane ^ 3, "up": lane - 3, "down": lane + 3, "idx": 0 * lane + 3}[mode]
    x = np.arange(64) + 0.1
    valid = (source >= 0) & (source < 32)
    expected = np.where(valid, x[(np.arange(64) - lane + source) % 64], -x)
    run(SHUFFLE.replace("MODE", mode), Target.of(chip), x=x)
    np.testing.assert_array_equal(x, expected)


DIVERGING_WAVES = """
%zero = arith.constant 0 : index
%two = arith.constant 2 : index
%size = arith.constant 32 : index
%c1 = arith.constant 1 : i32
%c32 = arith.constant 32 : i32
%wave = arith.divui %i, %size : index
%first = memref.load %x[%i] : !x
%last = scf.for %trip = %zero to %wave step %one iter_args(%held = %first) -> i32 {
  %is_early = arith.cmpi ult, %trip, %two : index
  %next = scf.if %is_early -> i32 {
    %other, %valid = gpu.shuffle xor %held, %c1, %c32 : i32
    %sum = arith.addi %held, %other : i32
    scf.yield %sum : i32
  } else {
    %other, %valid = gpu.shuffle idx %held, %c1, %c32 : i32
    scf.yield %other : i32
  }
  %count = memref.load %trips[%i] : !trips
  %more = arith.addi %count, %c1 : i32
  memref.store %more, %trips[%i] : !trips
  scf.yield %next : i32
}
memref.store %last, %x[%i] : !x"""


def test_the_waves_of_a_block_may_take_different_paths_to_their_shuffles():
    """Wave n makes n trips, the first of them none."""
    x, trips = np.arange(256, dtype=np.int32), np.zeros(256, np.int32)
    expected = x.reshape(8, 32).copy()
    for count, wave in enumerate(expected):
        for trip in range(count):
            wave[:] = wave + wave[np.arange(32) ^ 1] if trip < 2 else wave[1]
    run(DIVERGING_WAVES, blocks=2, threads=128, x=x, trips=trips)
    np.testing.assert_array_equal(x, expected.ravel())
    np.testing.assert_array_equal(trips, np.arange(256) // 32)


@pytest.mark.parametrize("dtype, larger", [("float32", "maximumf"), ("int64", "maxsi")])
def test_a_generic_atomic_takes_every_update(dtype, larger):
    x, top = np.arange(64, dtype=dtype) * 37 % 64, np.full(2, -1, dtype)
    element = element_of(x.dtype)
    body = f"""%own = memref.load %x[%i] : !x
    %old = memref.generic_atomic_rmw %top[%one] : !top {{
    ^bb0(%so_far: {element}):
      %new = arith.{larger} %so_far, %own : {element}
      memref.atomic_yield %new : {element}
    }}"""
    run(body, x=x, top=top)
    assert top.tolist() == [-1, 63]


@pytest.mark.parametrize(
    "element, body, reason",
    [
        ("f32", "%r = math.acos %a : f32", "'math.acos' op cannot be lowered to SPIR-V"),
        ("f16", "%r = memref.atomic_rmw addf %a, %x[%i] : (f16, !x) -> f16", "on 32 or 64 bits"),
        ("i128", "%r = arith.addi %a, %a : i128", "it has no type for i128"),
        (
            "f64",
            "%n = arith.truncf %a : f64 to bf16\n%r = arith.extf %n : bf16 to f64",
            "would round twice",
        ),
    ],
)
def test_what_cannot_be_lowered_is_refused(element, body, reason):
    whole = f"%a = memref.load %x[%i] : !x\n{body}\nmemref.store %r, %x[%i] : !x"
    with pytest.raises(CompileError, match=reason) as caught:
        compile_body(whole, {"x": element}, PORTABLE)
    assert caught.value.position.text
