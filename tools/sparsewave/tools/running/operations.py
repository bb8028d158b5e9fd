"""What `sparsewave-run` and the benchmark need to know of each operation."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sparsewave.bundle.chips import Target
from sparsewave.bundle.errors import InputError
from sparsewave.runtime import signatures
from sparsewave.runtime.matrices.csr import Csr
from sparsewave.runtime.planning import MAPPINGS, plan_attention, plan_sddmm, plan_spmm, plan_spmv
from sparsewave.runtime.planning.plan import Plan
from sparsewave.runtime.signatures import Axis, Signature
from sparsewave.runtime.tuning import tasks

_WIDEST = 2**20


class Options(NamedTuple):
    """What a user asks of a planner."""

    width: int = 1
    mapping: str = "auto"
    block_size: int | None = None


@dataclass(frozen=True)
class Operation(Signature):
    plan: Callable[[Csr, Target, Options], Plan]
    task: Callable[[int], tasks.Task]
    """For the tuner, at a width."""
    widths: tuple[int, ...] = ()
    """The usual ones; none if the operands are vectors."""
    row_shape: Callable[[int], tuple[int, ...]] = lambda width: (width,)
    reads_values: bool = True

    @property
    def mappings(self) -> Sequence[str]:
        return tuple(MAPPINGS[self.name])

    def scalars(self, width: int) -> Mapping[str, float]:
        return self.task(width).scalars

    def check_width(self, width: int) -> None:
        if not self.widths:
            raise InputError(f"{self.name} has vectors and takes no --width")
        if width > _WIDEST:
            raise InputError(f"{width:,} columns are too wide; --width goes up to {_WIDEST:,}")

    def input_shapes(self, matrix: Csr, width: int) -> dict[str, tuple[int, ...]]:
        return {name: self._shape(axis, matrix, width) for name, axis in self.inputs.items()}

    def output_shape(self, matrix: Csr, width: int) -> tuple[int, ...]:
        return self._shape(self.output_axis, matrix, width)

    def _shape(self, axis: Axis, matrix: Csr, width: int) -> tuple[int, ...]:
        return (axis.extent(matrix), *(() if axis is Axis.NONZEROS else self.row_shape(width)))


SPMV = Operation(
    **vars(signatures.SPMV),
    plan=lambda csr, target, asked: plan_spmv(csr, target, asked.mapping, asked.block_size),
    task=lambda _: tasks.spmv(),
    row_shape=lambda _: (),
)
SPMM = Operation(
    **vars(signatures.SPMM),
    plan=lambda csr, target, asked: plan_spmm(csr, target, *asked),
    task=tasks.spmm,
    widths=(8, 32, 128),
)
SDDMM = Operation(
    **vars(signatures.SDDMM),
    plan=lambda csr, target, asked: plan_sddmm(csr, target, asked.width),
    task=tasks.sddmm,
    widths=(64,),
)
ATTENTION = Operation(
    **vars(signatures.ATTENTION),
    plan=lambda csr, target, asked: plan_attention(csr, target, 1, asked.width, asked.width),
    task=lambda width: tasks.attention(1, width, width),
    widths=(64,),
    row_shape=lambda width: (1, width),
    reads_values=False,
)
OPERATIONS = {operation.name: operation for operation in (SPMV, SPMM, SDDMM, ATTENTION)}
