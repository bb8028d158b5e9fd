"""Feeds f32 weights to a matrix unit, which takes 16 bits, without rounding them to that.

A weight is split into its nearest 16-bit float and the remainder, and each has a product of its
own. That keeps 22 bits in f16, and 16 in bf16. The range of f16 is narrow, so there the weights are
first scaled by a power of two, which is exact.
"""

from collections.abc import Sequence
from functools import reduce

from sparsewave.compiler.codegen.evaluation.panels import Fragment
from sparsewave.compiler.codegen.primitives.lane_groups import LaneGroup
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.values import Value, maximum

TOP_EXPONENT = 14
"""A weight below 2 ** (this + 1) stays finite in f16, however it is rounded."""

_FRACTION_BITS, _BIAS, _EXPONENT_MASK = 23, 127, 0xFF
_MOST_DROP = 60
"""A row's totals are scaled too, and must stay within f32. So a tile's largest exponent counts as
at most this far below that of the row's earlier tiles."""


def halves(weights: Sequence[Fragment], type: ir.Type) -> list[list[Fragment]]:
    """Returns two matrices of that type, whose sum is `weights`."""
    high = [[weight.to(type) for weight in row] for row in weights]
    low = [
        [(weight - near.to(weight.type)).to(type) for weight, near in zip(*rows, strict=True)]
        for rows in zip(weights, high, strict=True)
    ]
    return [high, low]


def scale_of(weights: Fragment, earlier: Value, group: LaneGroup) -> tuple[Value, Value, Value]:
    """Returns the factor that gives a row's largest weight `TOP_EXPONENT`, and its inverse.

    `earlier` is the largest biased exponent in the row's earlier tiles. The next tile's comes last.
    """
    word, real = types.integer(32), weights[0].type
    own = reduce(
        maximum, (each.bitcast(word) & _EXPONENT_MASK << _FRACTION_BITS for each in weights)
    )
    largest = group.reduce(own, maximum) >> _FRACTION_BITS
    excess = maximum(maximum(largest, earlier - _MOST_DROP) - (_BIAS + TOP_EXPONENT), 1 - _BIAS)
    factor, inverse = (
        (exponent << _FRACTION_BITS).bitcast(real) for exponent in (_BIAS - excess, _BIAS + excess)
    )
    return factor, inverse, maximum(largest, earlier)


def scaled(rows: Sequence[Fragment], factors: Sequence[Value | float]) -> list[Fragment]:
    return [[each * factor for each in row] for row, factor in zip(rows, factors, strict=True)]
