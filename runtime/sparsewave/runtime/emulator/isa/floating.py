"""Floating-point instructions, of the vector unit and of the newer scalar units."""

from typing import Any

import ml_dtypes
import numpy as np

from sparsewave.runtime.emulator.isa import bits, rounding
from sparsewave.runtime.emulator.isa.alu import Definitions, Function
from sparsewave.runtime.emulator.isa.bits import same
from sparsewave.runtime.emulator.isa.integer import comparison, selections, uniform
from sparsewave.runtime.emulator.isa.operands import TYPES, pack_halves, unsigned
from sparsewave.runtime.emulator.isa.rounding import flushed, fma
from sparsewave.runtime.emulator.memory.storage import Array


def _negated(function: Function) -> Function:
    return lambda a, b: ~function(a, b)


_ORDERED = bits.ORDERINGS | {"lg": lambda a, b: (a < b) | (a > b)}
_RELATIONS: dict[str, Function] = {
    **_ORDERED,
    **{f"n{name}": _negated(function) for name, function in _ORDERED.items()},
    "o": lambda a, b: ~(np.isnan(a) | np.isnan(b)),
    "u": lambda a, b: np.isnan(a) | np.isnan(b),
}
_TRANSCENDENTALS: dict[str, Function] = {
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
    "rsq": lambda a: 1 / np.sqrt(a),
    "exp": np.exp2,
    "log": np.log2,
    "sin": lambda turns: np.sin(2 * np.pi * (turns - np.rint(turns))),
    "cos": lambda turns: np.cos(2 * np.pi * (turns - np.rint(turns))),
}


def _transcendental(function: Function) -> Function:
    """Rounded from f64, where hardware may be an ulp off. The f32 forms know no denormals."""

    def evaluate(value: Array) -> Any:
        if value.itemsize != 4:
            return function(value.astype(np.float64))
        return flushed(function(flushed(value).astype(np.float64)).astype(np.float32))

    return evaluate


def _lesser(choose: Function) -> Function:
    """A minimum for which -0 is less than +0."""
    return lambda a, b: np.where((a == b) & np.signbit(a), a, np.where(a == b, b, choose(a, b)))


def _greater(choose: Function) -> Function:
    return lambda a, b: np.where((a == b) & np.signbit(b), a, np.where(a == b, b, choose(a, b)))


def _quieted(value: Array) -> Any:
    """NumPy's `fmin` and `fmax` treat a signalling NaN now one way, now another."""
    return value * value.dtype.type(1)


minimum = _lesser(lambda a, b: np.fmin(_quieted(a), _quieted(b)))
maximum = _greater(lambda a, b: np.fmax(_quieted(a), _quieted(b)))
_minimum_or_nan, _maximum_or_nan = _lesser(np.minimum), _greater(np.maximum)


def _median(a: Array, b: Array, c: Array) -> Any:
    low = minimum(a, b)
    ordinary = maximum(low, minimum(maximum(a, b), c))
    return np.where(np.isnan(a) | np.isnan(b) | np.isnan(c), minimum(low, c), ordinary)


def _fraction(value: Array) -> Any:
    return np.minimum(value - np.floor(value), 1 - np.finfo(value.dtype).epsneg)


def _in_class(value: Array, classes: Array) -> Any:
    """Bits 0 and 1 are the signalling and quiet NaN; 2 to 9 run from -inf to +inf."""
    magnitude = (value != 0).astype(np.uint8) + (np.abs(value) >= np.finfo(value.dtype).tiny)
    magnitude = magnitude + np.isinf(value)
    quiet = (value.view(unsigned(value.dtype)) >> (np.finfo(value.dtype).nmant - 1)) & 1
    number = np.where(np.signbit(value), 5 - magnitude, 6 + magnitude)
    return (classes >> np.where(np.isnan(value), quiet.astype(np.uint8), number)) & 1 == 1


def _to_integer(name: str) -> Function:
    """Truncates and saturates; NaN gives 0."""
    limits = np.iinfo(TYPES[name])
    return lambda a: np.nan_to_num(a.astype(np.float64)).clip(limits.min, limits.max)


def _to_integer_pair(name: str) -> Function:
    return lambda *pair: pack_halves(*(_to_integer(name)(a).astype(TYPES[name]) for a in pair))


def _unfused(a: Array, b: Array, c: Array) -> Array:
    return flushed(flushed(flushed(a) * flushed(b)) + flushed(c))


def _dot(a: Array, b: Array, addend: Array) -> Any:
    a_pairs, b_pairs = (word[..., None].view(np.float16).astype(np.float64) for word in (a, b))
    return (a_pairs * b_pairs).sum(axis=-1) + addend


def _to_bf16(value: Array) -> Array:
    return value.astype(ml_dtypes.bfloat16)


def _family(name: str) -> Definitions:
    """What every float type has."""
    one, two, three = (uniform(name, sources) for sources in (1, 2, 3))
    integer = "i16" if name == "f16" else "i32"
    definitions: Definitions = {
        **selections(name, minimum, maximum),
        f"v_med3_{name}": (three, _median),
        f"v_minimum_{name}": (two, _minimum_or_nan),
        f"v_maximum_{name}": (two, _maximum_or_nan),
        f"v_minimum3_{name}": (three, lambda a, b, c: _minimum_or_nan(_minimum_or_nan(a, b), c)),
        f"v_maximum3_{name}": (three, lambda a, b, c: _maximum_or_nan(_maximum_or_nan(a, b), c)),
        f"v_minimummaximum_{name}": (
            three,
            lambda a, b, c: _maximum_or_nan(_minimum_or_nan(a, b), c),
        ),
        f"v_maximumminimum_{name}": (
            three,
            lambda a, b, c: _minimum_or_nan(_maximum_or_nan(a, b), c),
        ),
        f"v_add_{name}": (two, np.add),
        f"v_sub_{name}": (two, np.subtract),
        f"v_subrev_{name}": (two, lambda a, b: b - a),
        f"v_mul_{name}": (two, np.multiply),
        f"v_fma_{name}": (three, fma),
        f"v_fmaak_{name}": (three, fma),
        f"v_fmamk_{name}": (three, fma),
        f"v_fmac_{name}": (f"{two} dst:{name}", fma),
        f"v_floor_{name}": (one, np.floor),
        f"v_ceil_{name}": (one, np.ceil),
        f"v_trunc_{name}": (one, np.trunc),
        f"v_rndne_{name}": (one, np.rint),
        f"v_fract_{name}": (one, _fraction),
        f"v_ldexp_{name}": (f"{one} {integer}", lambda a, n: np.ldexp(a.astype(np.float64), n)),
        f"v_frexp_mant_{name}": (one, lambda a: np.frexp(a)[0]),
        f"v_frexp_exp_{integer}_{name}": (
            f"{integer} <- {name}",
            lambda a: np.frexp(a)[1] * np.isfinite(a),
        ),
        f"v_div_scale_{name}": (f"{name} mask <- {name} {name} {name}", rounding.div_scale),
        f"v_div_fmas_{name}": (f"{three} vcc:mask", rounding.div_fmas),
        f"v_div_fixup_{name}": (three, rounding.div_fixup),
        **comparison(f"class_{name}", f"{name} u{integer[1:]}", _in_class),
    }
    for whole in (integer, f"u{integer[1:]}"):
        definitions[f"v_cvt_{name}_{whole}"] = (f"{name} <- {whole}", same)
        definitions[f"v_cvt_{whole}_{name}"] = (f"{whole} <- {name}", _to_integer(whole))
    for operation, function in _TRANSCENDENTALS.items():
        definitions[f"v_{operation}_{name}"] = (one, _transcendental(function))
    for relation, function in _RELATIONS.items():
        definitions |= comparison(f"{relation}_{name}", f"{name} {name}", function)
        definitions[f"s_cmp_{relation}_{name}"] = (f"scc:u32 <- {name} {name}", function)
    return definitions


def _from_byte(byte: int) -> Function:
    return lambda word: (word >> 8 * byte) & 0xFF


_VECTOR: Definitions = {
    **_family("f16"),
    **_family("f32"),
    **_family("f64"),
    "v_rcp_iflag_f32": ("f32 <- f32", _transcendental(np.reciprocal)),
    **{f"v_{name}_f32": (uniform("f32", 3), _unfused) for name in ("mad", "madak", "madmk")},
    "v_mac_f32": ("f32 <- f32 f32 dst:f32", _unfused),
    "v_cvt_f16_f32": ("f16 <- f32", same),
    "v_cvt_f32_f16": ("f32 <- f16", same),
    "v_cvt_f32_f64": ("f32 <- f64", same),
    "v_cvt_f64_f32": ("f64 <- f32", same),
    "v_cvt_floor_i32_f32": ("i32 <- f32", lambda a: _to_integer("i32")(np.floor(a))),
    **{f"v_cvt_f32_ubyte{byte}": ("f32 <- u32", _from_byte(byte)) for byte in range(4)},
    "v_cvt_f32_bf16": ("f32 <- u16", lambda a: a.view(ml_dtypes.bfloat16)),
    "v_cvt_pk_bf16_f32": ("u32 <- f32 f32", lambda a, b: pack_halves(_to_bf16(a), _to_bf16(b))),
    "v_cvt_pk_f16_f32": (
        "u32 <- f32 f32",
        lambda a, b: pack_halves(a.astype("f2"), b.astype("f2")),
    ),
    "v_cvt_pk_rtz_f16_f32": (
        "u32 <- f32 f32",
        lambda a, b: pack_halves(rounding.to_f16_toward_zero(a), rounding.to_f16_toward_zero(b)),
    ),
    **{
        f"v_cvt_pk_{name}_f32": ("u32 <- f32 f32", _to_integer_pair(name))
        for name in ("i16", "u16")
    },
    "v_dot2_f32_f16": ("f32 <- u32 u32 f32", _dot),
    **{f"v_dot2{form}_f32_f16": ("f32 <- u32 u32 dst:f32", _dot) for form in ("c", "acc")},
    "v_pack_b32_f16": ("u32 <- f16 f16", pack_halves),
}

DEFINITIONS: Definitions = {
    **_VECTOR,
    # The scalar unit's float instructions, and the vector unit's that write a scalar register.
    **{
        prefix + name.removeprefix("v_"): definition
        for name, definition in _VECTOR.items()
        for prefix in ("s_", "v_s_")
        if name.startswith("v_") and "mask" not in definition[0] and "f64" not in name
    },
    "s_cvt_hi_f32_f16": ("f32 <- u32", lambda a: (a >> 16).astype(np.uint16).view(np.float16)),
}
