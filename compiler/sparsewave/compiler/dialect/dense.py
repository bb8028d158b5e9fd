"""Unstable operations on dense arrays, with which the runtime moves data about on a device."""

from sparsewave.compiler.dialect import checks
from sparsewave.compiler.dialect.fields import FloatArray, IndexArray, Memref, Scalar
from sparsewave.compiler.dialect.operation import Operation
from sparsewave.compiler.ir.builder import types


class Axpby(Operation):
    """destination = alpha * source + beta * destination, which is not read when beta is 0."""

    name = "sparsewave.axpby"
    stable = False

    alpha = Scalar()
    source = FloatArray(rank=(1, 2, 3))
    beta = Scalar()
    destination = FloatArray(rank=(1, 2, 3))

    def verify(self) -> None:
        rank, source_rank = self.destination.handle.type.rank, self.source.handle.type.rank
        if source_rank != rank:
            raise self.error(
                f"'source' must have the rank of 'destination', {rank}, but has {source_rank}"
            )
        for axis in range(rank):
            checks.same_size(self, ("destination", axis), ("source", axis))
        accumulator = types.accumulator(self.destination.element)
        if self.source.element != accumulator:
            checks.same_element_type(self, "destination", "source")
        for name, scalar in (("alpha", self.alpha), ("beta", self.beta)):
            if scalar.type != accumulator:
                raise self.error(f"'{name}' must be {accumulator}, but is {scalar.type}")


class Gather(Operation):
    """destination[i] = source[indices[i]], or 0 where the index is negative."""

    name = "sparsewave.gather"
    stable = False

    source = Memref()
    indices = IndexArray()
    destination = Memref(output=True)

    def verify(self) -> None:
        checks.same_element_type(self, "source", "destination")
        checks.same_size(self, "indices", "destination")
