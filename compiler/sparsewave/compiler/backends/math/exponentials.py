"""exp and its relatives, in f32 and f64."""

import math
from collections.abc import Callable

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

# How many terms of the series for e ** r reach full precision when |r| <= ln 2 / 2.
_TERMS = {32: 8, 64: 14}
# Past this, e ** -x is lost beside 1 in either format.
_SATURATION = 40


def exp_by_hardware(x: Value, exp2: Callable[[Value], Value]) -> Value:
    """Returns e ** x as 2 ** (x / ln 2), corrected for the rounding of that quotient."""
    power = Pair.constant(1 / LN_2, x)
    high = x * power.high
    low = fma(x, power.low, fma(x, power.high, -high))
    rough = exp2(high)
    corrected = fma(rough, low * float(LN_2), rough)
    return select(either_is_nan(corrected, corrected), rough, corrected)  # NaN at the infinities.


def exp_of_pair(x: Pair) -> Value:
    format = FloatFormat.of(x.high)
    limit = (format.bias + format.fraction_bits + 2) * float(LN_2)
    twos, rest = _reduce(x)
    half = apply("arith.shrsi", twos, twos.like(1))
    # In two steps, so that each factor is a normal number.
    result = (rest + 1) * _power_of_two(half, rest) * _power_of_two(twos - half, rest)
    result = select(x.high > limit, result.like(math.inf), result)
    return select(x.high < -limit, result.like(0), result)


def exp(x: Value) -> Value:
    return exp_of_pair(Pair.of(x))


def exp2(x: Value) -> Value:
    return exp_of_pair(Pair.of(x) * Pair.constant(LN_2, x))


def expm1(x: Value) -> Value:
    result = select(magnitude(x) > _SATURATION, exp(x) - 1, _expm1_of_moderate(x).rounded())
    return with_sign_of(result, x)


def tanh(x: Value) -> Value:
    """Returns tanh x = t / (t + 2), where t = e ** 2x - 1."""
    doubled = magnitude(x) * 2
    t = _expm1_of_moderate(doubled)
    result = (t / (t + Pair.of(x.like(2)))).rounded()
    return with_sign_of(select(doubled > _SATURATION, x.like(1), result), x)


def _expm1_of_moderate(x: Value) -> Pair:
    twos, rest = _reduce(Pair.of(x))
    scale = _power_of_two(twos, x)
    return Pair.of(scale) + Pair.of(x.like(-1)) + Pair.of(scale * rest)


def _reduce(x: Pair) -> tuple[Value, Value]:
    """Returns the integer n and the small number m for which e ** x = 2 ** n * (1 + m)."""
    ln_2 = Pair.constant(LN_2, x.high)
    twos = apply("math.roundeven", x.high * float(1 / LN_2))
    head, tail = fma(-twos, ln_2.high, x.high), fma(-twos, ln_2.low, x.low)
    r = head + tail
    series = [1 / math.factorial(k) for k in range(2, _TERMS[types.bits(r.type)] + 1)]
    rest = head + fma(r * r, polynomial(r, series), tail)
    # Converting NaN or a huge number to an integer would be undefined.
    twos = select(magnitude(twos) < 2**12, twos, 0)
    return emit("arith.fptosi", [twos], types.integer(32)), rest


def _power_of_two(exponent: Value, model: Value) -> Value:
    format = FloatFormat.of(model)
    return ((exponent + format.bias).to(format.integer) << format.fraction_bits).bitcast(model.type)
