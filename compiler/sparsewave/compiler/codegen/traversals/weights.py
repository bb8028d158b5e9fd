"""Feeds f32 weights to a matrix unit, which takes 16 bits.

The weights are rounded, as other fused attentions round theirs, and as the results will be. The
range of f16 is narrow, so there they are first scaled by a power of two, which is exact.
"""

from functools import reduce
from typing import NamedTuple

from sparsewave.compiler.codegen.evaluation.panels import Fragment
from sparsewave.compiler.codegen.primitives.lane_groups import LaneGroup
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.control import cond
from sparsewave.compiler.ir.builder.values import Value, constant, emit, maximum

TOP_EXPONENT = 14
"""A weight below 2 ** (this + 1) stays finite in f16, however it is rounded."""

_FRACTION_BITS, _BIAS = 23, 127


class Scale(NamedTuple):
    """The power of two by which one row's weights, and so its totals, are divided."""

    largest: Value
    """The largest magnitude among the row's weights so far."""
    exponent: Value

    @staticmethod
    def initial() -> "Scale":
        return Scale(constant(0, types.named("f32")), constant(0, types.integer(32)))

    def taking(
        self, weights: Fragment, totals: Fragment, group: LaneGroup
    ) -> tuple["Scale", Fragment, Fragment]:
        """Returns the scale that suits these weights too, and the weights and totals under it."""
        magnitudes = (emit("math.absf", [each], each.type) for each in weights)
        largest = group.reduce(reduce(maximum, magnitudes, self.largest), maximum)
        biased = largest.bitcast(self.exponent.type) >> _FRACTION_BITS & 2 * _BIAS + 1
        scale = Scale(largest, maximum(biased - (_BIAS + TOP_EXPONENT), 1 - _BIAS))
        # The exponent seldom changes, and the product of the two factors could overflow.
        has_changed = scale.exponent != self.exponent
        totals = cond(has_changed, lambda: scale.applied(self.undone(totals)), totals)
        return scale, scale.applied(weights), totals

    def applied(self, numbers: Fragment) -> Fragment:
        return _times_power_of_two(numbers, -self.exponent)

    def undone(self, numbers: Fragment) -> Fragment:
        return _times_power_of_two(numbers, self.exponent)


def _times_power_of_two(numbers: Fragment, exponent: Value) -> Fragment:
    factor = (exponent + _BIAS << _FRACTION_BITS).bitcast(types.named("f32"))
    return [each * factor for each in numbers]
