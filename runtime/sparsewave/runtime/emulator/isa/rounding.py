"""Floating-point steps that NumPy lacks: FMA that rounds once, and the helpers of division."""

import math
from fractions import Fraction
from typing import Any

import numpy as np

from sparsewave.runtime.emulator.memory.storage import Array

_F64 = np.finfo(np.float64)
_NEGLIGIBLE = 200
"""A term this many binades below another can only break a tie."""

# By size of the float: the power of two by which a division's operands are scaled, and the
# difference of exponents from which a quotient might overflow on the way.
_DIVISION_SCALE = {4: 64, 8: 128}
_DIVISION_RANGE = {4: 96, 8: 768}


def _two_sum(a: Array, b: Array) -> tuple[Any, Any]:
    """The rounded sum and its exact error."""
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def _split(value: Array) -> tuple[Any, Any]:
    scaled = value * (2.0**27 + 1)
    high = scaled - (scaled - value)
    return high, value - high


def _two_product(a: Array, b: Array) -> tuple[Any, Any]:
    (a1, a0), (b1, b0), product = _split(a), _split(b), a * b
    return product, ((a1 * b1 - product) + a1 * b0 + a0 * b1) + a0 * b0


def _sum_to_odd(a: Array, b: Array) -> Array:
    """Rounds an inexact sum to its odd neighbour, after which a coarser rounding is still right."""
    total, error = _two_sum(a, b)
    inexact = np.abs(error) > 0
    too_far = inexact & ((error < 0) != (total < 0))
    odd: Array = (total.view(np.int64) - too_far) | inexact
    return odd.view(np.float64)


def fma(a: Array, b: Array, c: Array, exponent: Array | None = None) -> Array:
    """`(a * b + c) * 2**exponent`; for f16 and f32, as an f64 that rounds to the right result."""
    if a.itemsize == 8:
        return _fma_f64(*np.broadcast_arrays(a, b, c, 0 if exponent is None else exponent))
    total = _sum_to_odd(a.astype(np.float64) * b, c.astype(np.float64))
    return total if exponent is None else np.ldexp(total, exponent)


def _fma_f64(a: Array, b: Array, c: Array, exponent: Array) -> Array:
    """Boldo and Melquiond's emulation, on significands, so that no step overflows."""
    (a_part, a_power), (b_part, b_power), (c_part, c_power) = map(np.frexp, (a, b, c))
    power = a_power + b_power
    lead = c_power - power
    product, product_error = _two_product(a_part, b_part)
    total, error = _two_sum(np.ldexp(c_part, lead.clip(-_NEGLIGIBLE, _NEGLIGIBLE)), product)
    scaled = total + _sum_to_odd(error, product_error)
    result = np.ldexp(scaled, power + exponent)

    special = ~np.isfinite(scaled) | (product == 0)
    only_c = (lead > _NEGLIGIBLE) & (c != 0)
    result = np.where(only_c, np.ldexp(c, exponent), result)
    result = np.where(special, np.ldexp(product + c, exponent), result)
    result = np.where(special & ~np.isfinite(product), a_part * b_part + c, result)
    # A denormal result has been rounded twice. It is rare enough to be redone exactly.
    redo = (np.abs(result) <= _F64.tiny) & (scaled != 0) & ~special & ~only_c
    for at in zip(*np.nonzero(redo & (power + exponent > -1200)), strict=True):
        exact = Fraction(a[at]) * Fraction(b[at]) + Fraction(c[at])
        result[at] = math.copysign(exact * Fraction(2) ** int(exponent[at]), scaled[at])
    return result


def is_denormal(value: Array) -> Any:
    return (np.abs(value) < np.finfo(value.dtype).tiny) & (value != 0)


def flushed(value: Array) -> Array:
    return np.where(is_denormal(value), value * 0, value)


def _biased_exponent(value: Array) -> Array:
    info = np.finfo(value.dtype)
    field: Array = (value.view(f"i{value.itemsize}") >> info.nmant) & (2 * info.maxexp - 1)
    return field


def div_scale(value: Array, denominator: Array, numerator: Array) -> tuple[Array, Any]:
    """Scales an operand away from the range's ends; the flag says that the quotient is scaled."""
    info, step = np.finfo(value.dtype), _DIVISION_SCALE[value.itemsize]
    spread = _biased_exponent(numerator) - _biased_exponent(denominator)
    huge = spread >= _DIVISION_RANGE[value.itemsize]
    tiny = ~huge & ~is_denormal(denominator) & (np.abs(numerator / denominator) < info.tiny)
    tiny_reciprocal = np.abs(1 / denominator) < info.tiny
    is_denominator = value == denominator
    cases = [
        (huge, step * is_denominator),
        (is_denormal(denominator), step),
        (tiny_reciprocal & tiny, -step * is_denominator),
        (tiny_reciprocal, -step),
        (tiny, step * (value == numerator)),
        (_biased_exponent(numerator) <= info.nmant + 1, step),
    ]
    scaled = np.ldexp(value, np.select([case for case, _ in cases], [power for _, power in cases]))
    undefined = (numerator == 0) | (denominator == 0)
    return np.where(undefined, np.nan, scaled), (huge | tiny) & ~undefined


def div_fmas(a: Array, b: Array, quotient: Array, scaled: Array) -> Array:
    step = _DIVISION_SCALE[a.itemsize]
    return fma(a, b, quotient, scaled * np.where(np.abs(quotient) >= 1, step, -step))


def div_fixup(quotient: Array, denominator: Array, numerator: Array) -> Array:
    """Gives a quotient its sign, and supplies those that the iteration cannot reach."""
    plain, info = numerator / denominator, np.finfo(quotient.dtype)
    special = ~np.isfinite(numerator) | ~np.isfinite(denominator)
    special = special | (numerator == 0) | (denominator == 0)
    spread = _biased_exponent(numerator) - _biased_exponent(denominator)
    special = special | (spread < info.minexp - info.nmant - 1)
    magnitude = np.where(np.isfinite(quotient), quotient, np.inf)
    return np.where(special, plain, np.copysign(magnitude, plain))


def to_f16_toward_zero(value: Array) -> Array:
    nearest = value.astype(np.float16)
    return np.where(np.abs(nearest) > np.abs(value), np.nextafter(nearest, np.float16(0)), nearest)
