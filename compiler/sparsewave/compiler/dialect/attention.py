"""Attention over a sparse pattern."""

from sparsewave.compiler.dialect import checks
from sparsewave.compiler.dialect.checks import ROWS
from sparsewave.compiler.dialect.fields import FloatArray, IndexArray, Scalar
from sparsewave.compiler.dialect.operation import Operation
from sparsewave.compiler.ir.builder import types


class Attention(Operation):
    """output = the softmax of scale * query key^T over each row's stored columns, times value.

    The dense operands are rows x columns, or all rows x heads x columns. An empty row gives zeros.
    """

    name = "sparsewave.attention"

    offsets = IndexArray()
    columns = IndexArray()
    query = FloatArray(rank=(2, 3))
    key = FloatArray(rank=(2, 3))
    value = FloatArray(rank=(2, 3))
    scale = Scalar()
    output = FloatArray(rank=(2, 3), output=True)

    def verify(self) -> None:
        checks.same_element_type(self, "offsets", "columns")
        verify_dense_operands(self)
        checks.offsets_fit(self, ("output", ROWS))
        checks.offsets_fit(self, ("query", ROWS))


def verify_dense_operands(op: Operation) -> None:
    """Checks that `query`, `key`, `value`, `output` and `scale` fit together."""
    names = ("query", "key", "value", "output")
    checks.same_element_type(op, *names)
    rank, *others = (getattr(op, name).handle.type.rank for name in names)
    for name, found in zip(names[1:], others, strict=True):
        if found != rank:
            raise op.error(f"'{name}' must have the rank of 'query', {rank}, but has {found}")
    checks.same_size(op, ("query", ROWS), ("output", ROWS))
    checks.same_size(op, ("key", ROWS), ("value", ROWS))
    checks.same_size(op, ("query", rank - 1), ("key", rank - 1))
    checks.same_size(op, ("value", rank - 1), ("output", rank - 1))
    if rank == 3:
        checks.same_size(op, *((name, 1) for name in names))
    verify_accumulators(op, "output", "scale")


def verify_accumulators(op: Operation, summed: str, *scalars: str) -> None:
    """Checks that `scalars` have the type in which the elements of `summed` are added up."""
    accumulator = types.accumulator(getattr(op, summed).element)
    for name in scalars:
        if (found := getattr(op, name).type) != accumulator:
            raise op.error(f"'{name}' must be {accumulator}, but is {found}")
