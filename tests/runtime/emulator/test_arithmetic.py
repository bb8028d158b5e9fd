"""Whatever instructions LLVM picks for an operation must give NumPy's bits."""

import re
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest

from sparsewave.runtime import emulator
from tests.support.machine_code import compile_ir, launch

FLOATS = {"half": "f16", "bfloat": "bf16", "float": "f32", "double": "f64"}
DTYPES = {"half": "f2", "bfloat": ml_dtypes.bfloat16, "float": "f4", "double": "f8"}
DTYPES |= {"i16": "i2", "i32": "i4", "i64": "i8"}
COUNT = 512


class Case(NamedTuple):
    """In `body`, T is the type of %a and %b, R that of %r, M a condition's, and K(n) a constant."""

    source: str
    result: str
    body: str
    expected: object
    ulps: int = 0


def bits(a):
    return a.view(f"u{a.itemsize}")


def in_f64(function):
    return lambda a, b: function(a.astype("f8"))


def float_cases(t):
    for name, function in {"fadd": np.add, "fmul": np.multiply, "fdiv": np.divide}.items():
        yield Case(t, t, f"%r = {name} T %a, %b", function)
    for name in ("sqrt", "floor", "rint"):
        yield Case(t, t, f"%r = call T @llvm.{name}.X(T %a)", in_f64(getattr(np, name)))
    for name in ("exp", "log") if t != "double" else ():
        yield Case(t, t, f"%r = call T @llvm.{name}.X(T %a)", in_f64(getattr(np, name)), ulps=3)
    yield Case(t, t, "%r = call T @llvm.maxnum.X(T %a, T %b)", np.fmax, ulps=1)
    yield Case(t, t, "%r = call T @llvm.copysign.X(T %a, T %b)", np.copysign)
    select = "%k = fcmp ult T %a, %b\n%n = fneg T %a\n%r = select M %k, T %b, T %n"
    yield Case(t, t, select, lambda a, b: np.where(a >= b, -a, b))
    if t != "float":
        down, up = ("fpext", "fptrunc") if t == "double" else ("fptrunc", "fpext")
        yield Case("float", t, f"%r = {down} T %a to R", lambda a, b: a)
        yield Case(t, "float", f"%r = {up} T %a to R", lambda a, b: a)


def integer_cases(t):
    width = int(t[1:])
    count, divisor = (
        f"%s = and T %b, K({width - 1})\n",
        "%h = lshr T %b, K(1)\n%s = or T %h, K(1)\n",
    )
    for body, expected in {
        "%x = mul T %a, %b\n%r = sub T %x, %a": lambda a, b: a * b - a,
        f"{count}%r = shl T %a, %s": lambda a, b: a << (b & width - 1),
        f"{count}%r = ashr T %a, %s": lambda a, b: a >> (b & width - 1),
        f"{divisor}%r = udiv T %a, %s": lambda a, b: bits(a) // (bits(b) >> 1 | 1),
        f"{divisor}%r = srem T %a, %s": lambda a, b: np.fmod(a, (bits(b) >> 1 | 1).view(a.dtype)),
        "%r = sdiv T %a, K(7)": lambda a, b: (a - np.fmod(a, 7)) // 7,
        "%r = call T @llvm.smin.X(T %a, T %b)": np.minimum,
        "%r = call T @llvm.usub.sat.X(T %a, T %b)": lambda a, b: (a - b) * (bits(a) > bits(b)),
        "%r = call T @llvm.ctpop.X(T %a)": lambda a, b: np.bitwise_count(bits(a)),
        "%r = call T @llvm.bswap.X(T %a)": lambda a, b: a.byteswap(),
    }.items():
        yield Case(t, t, body, expected)
    for result in ("float", "double"):
        yield Case(t, result, "%r = sitofp T %a to R", lambda a, b: a)
        yield Case(t, result, "%r = uitofp T %a to R", lambda a, b: bits(a))


CASES = [case for t in DTYPES for case in (float_cases if t in FLOATS else integer_cases)(t)]


def kernel_ir(number, case, form):
    """`uniform` leads LLVM to the scalar unit, and `pairs` to packed instructions."""
    pairs = form == "pairs"
    types = {"T": case.source, "R": case.result, "M": "i1"}
    names = {key: f"<2 x {name}>" if pairs else name for key, name in types.items()}
    names["X"] = "v2" * pairs + FLOATS.get(case.source, case.source)
    body = re.sub(r"K\((\d+)\)", rf"splat ({case.source} \1)" if pairs else r"\1", case.body)
    text = f"""
    define amdgpu_kernel void @k{number}(P %as, P %bs, P noalias %rs) {{
      %i = call i32 @llvm.amdgcn.{"workgroup" if form == "uniform" else "workitem"}.id.x()
      %pa = getelementptr T, P %as, i32 %i
      %pb = getelementptr T, P %bs, i32 %i
      %pr = getelementptr R, P %rs, i32 %i
      %a = load T, P %pa
      %b = load T, P %pb
      {body}
      store R %r, P %pr
      ret void
    }}"""
    return re.sub(r"\b[TRMXP]\b", lambda key: names.get(key[0], "ptr addrspace(1)"), text)


def hard_values(name, rng):
    """Random bit patterns, ordinary values, and the ends of the range."""
    dtype = np.dtype(DTYPES[name])
    values = rng.integers(256, size=COUNT * dtype.itemsize, dtype=np.uint8).view(dtype)
    if name not in FLOATS:
        values[:256] >>= rng.integers(8 * dtype.itemsize, size=256).astype(dtype)
        return values
    info = ml_dtypes.finfo(dtype)
    ends = [
        0,
        -0.0,
        1,
        np.inf,
        -np.inf,
        *map(float, (info.max, info.tiny, info.smallest_subnormal)),
    ]
    values[:128], values[128:256] = rng.normal(0, 10, 128), rng.choice([*ends, np.nan], 128)
    values[np.isnan(values)] = np.nan
    return values


def agrees(actual, expected, case):
    right = bits(actual) == bits(expected)
    if case.result in FLOATS:
        right |= np.isnan(actual) & np.isnan(expected)
    if case.ulps:
        error = np.abs(actual.astype("f8") - expected.astype("f8"))
        right |= error <= case.ulps * np.spacing(np.abs(expected)).astype("f8")
    return right.all()


@pytest.mark.parametrize(
    ("chip", "wave", "level", "form"),
    [
        ("gfx1101", 32, 3, "plain"),
        ("gfx1101", 64, 3, "pairs"),
        ("gfx942", 64, 3, "plain"),
        ("gfx942", 64, 3, "pairs"),
        ("gfx90a", 64, 2, "uniform"),
        ("gfx1030", 32, 0, "plain"),
        ("gfx1201", 32, 3, "uniform"),
    ],
)
@np.errstate(all="ignore")
def test_compiled_operations_match_numpy(chip, wave, level, form):
    ir = "".join(kernel_ir(number, case, form) for number, case in enumerate(CASES))
    module = emulator.load(compile_ir(ir, chip, wave, level))
    threads = {"plain": COUNT, "pairs": COUNT // 2, "uniform": 1}[form]
    grid = (COUNT if form == "uniform" else 1, 1, 1)
    rng, wrong = np.random.default_rng(0), []
    for number, case in enumerate(CASES):
        a, b = hard_values(case.source, rng), hard_values(case.source, rng)
        actual = np.zeros(COUNT, DTYPES[case.result])
        launch(module.kernel(f"k{number}"), a, b, actual, grid=grid, block=(threads, 1, 1))
        if not agrees(actual, case.expected(a, b).astype(actual.dtype), case):
            wrong.append(case[:3])
    assert not wrong
