"""log and its relatives, in f32 and f64."""

import math
from fractions import Fraction

from sparsewave.compiler.backends.math.exponentials import exp_of_pair
from sparsewave.compiler.backends.math.floats import (
    LN_2,
    FloatFormat,
    Pair,
    apply,
    either_is_nan,
    magnitude,
    polynomial,
    with_sign_of,
)
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.values import Value, emit, fma, select

# How many terms of the series for atanh leave the precision that pow needs.
_TERMS = {32: 7, 64: 13}


def log(x: Value, ln_base: Fraction | None = None) -> Value:
    natural = _log_of_positive(x)
    result = natural if ln_base is None else natural * Pair.constant(1 / ln_base, x)
    return _with_special_cases(x, result.rounded())


def log1p(x: Value) -> Value:
    total = Pair.of(x) + Pair.of(x.like(1))
    result = (_log_of_positive(total.high) + Pair.of(total.low / total.high)).rounded()
    return select(x == 0, x, _with_special_cases(total.high, result))


def power(base: Value, exponent: Value) -> Value:
    """Returns e ** (exponent * log |base|), with the special cases of C's pow."""
    size = magnitude(base)
    logarithm = _log_of_positive(size)
    high = logarithm.rounded()
    logarithm = Pair(_with_special_cases(size, high), logarithm.low - (high - logarithm.high))
    result = exp_of_pair(logarithm * Pair.of(exponent))
    result = select((size == 1) & ~either_is_nan(exponent, exponent), base.like(1), result)

    is_integer = _is_integer(exponent)
    result = select(is_integer & ~_is_integer(exponent * 0.5), with_sign_of(result, base), result)
    is_complex = (base < 0) & (base > -math.inf) & ~is_integer
    result = select(is_complex, base.like(math.nan), result)
    return select((base == 1) | (exponent == 0), base.like(1), result)


def _is_integer(x: Value) -> Value:
    return apply("math.floor", x) == x


def _with_special_cases(x: Value, logarithm: Value) -> Value:
    not_positive = select(x == 0, x.like(-math.inf), math.nan)
    return select(x > 0, select(x < math.inf, logarithm, x), not_positive)


def _log_of_positive(x: Value) -> Pair:
    """Returns log x = n ln 2 + 2 atanh s, where x = 2 ** n * m and s = (m - 1) / (m + 1)."""
    twos, mantissa = _decompose(x)
    s = Pair.of(mantissa - 1) / (Pair.of(mantissa) + Pair.of(x.like(1)))
    square = s * s
    series = [2 / (2 * k + 1) for k in range(2, _TERMS[types.bits(x.type)])]
    small = fma(square.high, polynomial(square.high, series), square.low * series[0])
    cubic = Pair.constant(Fraction(2, 3), x) + Pair.of(small)
    atanh = s * (Pair.of(x.like(2)) + square * cubic)
    return Pair.of(twos) * Pair.constant(LN_2, x) + atanh


def _decompose(x: Value) -> tuple[Value, Value]:
    """Returns the n and m, with m within a factor of sqrt 2 of 1, for which x = 2 ** n * m."""
    format = FloatFormat.of(x)
    is_subnormal = x < 2.0 ** (1 - format.bias)
    bits = select(is_subnormal, x * 2.0**format.fraction_bits, x).bitcast(format.integer)
    above_root = bits - x.like(math.sqrt(0.5)).bitcast(format.integer)
    twos = apply("arith.shrsi", above_root, bits.like(format.fraction_bits))
    mantissa = (bits - (twos << format.fraction_bits)).bitcast(x.type)
    counted = emit("arith.sitofp", [twos.to(types.integer(32))], x.type)
    return select(is_subnormal, counted - format.fraction_bits, counted), mantissa
