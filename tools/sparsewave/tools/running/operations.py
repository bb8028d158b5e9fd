"""What `sparsewave-run` needs to know of each operation."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from sparsewave.runtime import planning, reference
from sparsewave.runtime.matrices.csr import Csr
from sparsewave.runtime.structure import Planner


@dataclass(frozen=True)
class Operation:
    name: str
    planner: Planner
    input_shapes: Callable[[Csr], Mapping[str, tuple[int, ...]]]
    """The dense inputs, by the plan's names for them."""
    output: str
    scalars: Mapping[str, float]
    expect: Callable[..., reference.Reference]
    """Takes the matrix, and then the inputs in order."""

    @property
    def mappings(self) -> Sequence[str]:
        return planning.MAPPINGS[self.name]


SPMV = Operation(
    name="spmv",
    planner=planning.plan_spmv,
    input_shapes=lambda matrix: {"x": (matrix.shape[1],)},
    output="y",
    scalars={"alpha": 1.0, "beta": 0.0},
    expect=reference.product,
)
