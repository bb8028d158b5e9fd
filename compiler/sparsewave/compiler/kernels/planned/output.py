"""Where a tuned kernel's sums go."""

from dataclasses import dataclass

from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array, Place
from sparsewave.compiler.ir.builder.control import cond
from sparsewave.compiler.ir.builder.values import Value, fma


@dataclass(frozen=True)
class ScaledOutput:
    """Stores `alpha * sum + beta * old`. With beta 0 the old element, maybe NaN, is not read."""

    array: Array
    alpha: Value
    beta: Value

    def store(self, place: Place, total: Value, *, streaming: bool = False) -> None:
        """`total` is a scalar, or a vector for adjacent elements, of the accumulator's type."""
        width = total.type.shape[0] if types.is_vector(total.type) else 1
        scaled = total * self.alpha

        def with_old() -> Value:
            return fma(self.array.load(place, width=width).to(self.beta.type), self.beta, scaled)

        result = cond(self.beta != 0, with_old, scaled)
        self.array.store(place, result.to(self.array.element), streaming=streaming)
