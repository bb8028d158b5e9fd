"""What a bundle can hold. Executors rely on every name and every order in these tables."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

AUTO, COMPUTE = "auto", "compute"

ROWS, COLUMNS, NONZEROS = "output_rows", "matrix_columns", "nnz"
SQUARE = "rows_and_columns"
"""The length of an array that both the rows and the columns index."""
OFFSETS = "offsets"
"""The one dimension that is derived: it is `ROWS` + 1."""


class Buffer(NamedTuple):
    kind: str
    """`input`, `intermediate`, `output`, or `inout` for an output that is read first."""
    dimensions: tuple[str | int, ...]
    """Each is the name of one of the application's sizes, or else an extent."""
    holds_indices: bool = False
    element: str | None = None
    """Its own type, in an application whose buffers do not share theirs."""


@dataclass(frozen=True)
class Stage:
    """One kernel of an application."""

    name: str
    operation: str
    """The operation's name after `sparsewave.`."""
    arguments: tuple[str, ...]
    """Buffers, of which the kernel writes the last, or under `compute` the last few."""
    mappings: tuple[str, ...] = ("thread-per-row",)
    """The mappings that the kernel can have, with the default first."""


@dataclass(frozen=True)
class Application:
    name: str
    stages: tuple[Stage, ...]
    """The application's kernels, in launch order."""
    buffers: Mapping[str, Buffer]
    specialization: tuple[str, ...]
    """The dimensions that are always compiled in."""

    @property
    def is_attention(self) -> bool:
        return self.name == ATTENTION.name

    @property
    def matrix_columns(self) -> str:
        """Returns the dimension that the column indices count."""
        return "key_value_rows" if self.is_attention else COLUMNS

    def written_by(self, stage: Stage) -> list[str]:
        if self.name != COMPUTE:
            return [stage.arguments[-1]]
        return [name for name, buffer in self.buffers.items() if buffer.kind != "input"]

    def may_share(self, read: str, written: str) -> bool:
        """Returns whether a kernel may be given one array as both of these buffers."""
        is_matrix_values = read == "values" or self.buffers[read] == _STORED_VALUES
        return is_matrix_values and self.buffers[written].dimensions == (NONZEROS,)


_PATTERN = {
    "rowOffsets": Buffer("input", (OFFSETS,), holds_indices=True),
    "columnIndices": Buffer("input", (NONZEROS,), holds_indices=True),
}
_STORED_VALUES = Buffer("input", (NONZEROS,))


def _product(name: str, mappings: tuple[str, ...], **dense: Buffer) -> Application:
    buffers = {**_PATTERN, "values": _STORED_VALUES, **dense}
    others = {str(dimension) for buffer in dense.values() for dimension in buffer.dimensions}
    specialization = (ROWS, *sorted(others - {ROWS, NONZEROS}))
    stage = Stage(name, name, tuple(buffers), (*mappings, AUTO))
    return Application(name, (stage,), buffers, specialization)


SPMV = _product(
    "spmv",
    ("wave-per-row", "thread-per-row", "block-per-row"),
    vector=Buffer("input", (COLUMNS,)),
    output=Buffer("output", (ROWS,)),
)
SPMM = _product(
    "spmm",
    ("wave-per-row-tile", "thread-per-output"),
    rhs=Buffer("input", (COLUMNS, "rhs_columns")),
    output=Buffer("output", (ROWS, "rhs_columns")),
)
SDDMM = _product(
    "sddmm",
    ("thread-per-row",),
    lhs=Buffer("input", (ROWS, "depth")),
    rhs=Buffer("input", ("depth", COLUMNS)),
    output=Buffer("output", (NONZEROS,)),
)

ATTENTION_PREFIX = "sparse_attention_"


def _role(role: str, operation: str, arguments: str, *mappings: str) -> Stage:
    return Stage(
        ATTENTION_PREFIX + role, operation, tuple(arguments.split()), mappings or Stage.mappings
    )


ATTENTION = Application(
    "sparse-attention",
    stages=(
        _role("scores", "sddmm", "rowOffsets columnIndices maskValues query transposedKey scores"),
        _role("row_max", "csr_row_reduce", "rowOffsets scores rowMaximum"),
        _role("exp", "csr_rowwise_map", "rowOffsets rowMaximum scores"),
        _role("row_sum", "csr_row_reduce", "rowOffsets scores rowSum"),
        _role("normalize", "csr_rowwise_map", "rowOffsets rowSum scores"),
        _role(
            "output", "spmm", "rowOffsets columnIndices scores value output", "thread-per-output"
        ),
    ),
    buffers={
        **_PATTERN,
        "maskValues": _STORED_VALUES,
        "query": Buffer("input", (ROWS, "head_dimension")),
        "transposedKey": Buffer("input", ("head_dimension", "key_value_rows")),
        "value": Buffer("input", ("key_value_rows", "value_columns")),
        "scores": Buffer("intermediate", (NONZEROS,)),
        "rowMaximum": Buffer("intermediate", (ROWS,)),
        "rowSum": Buffer("intermediate", (ROWS,)),
        "output": Buffer("output", (ROWS, "value_columns")),
    },
    specialization=(ROWS, "key_value_rows", "head_dimension", "value_columns"),
)

_FUSED = _role(
    "fused",
    "attention",
    "rowOffsets columnIndices query transposedKey value output",
    "wave-per-row",
    AUTO,
)
FUSED_ATTENTION = replace(
    ATTENTION,
    stages=(_FUSED,),
    buffers={name: ATTENTION.buffers[name] for name in _FUSED.arguments},
)

APPLICATIONS = (SPMV, SPMM, SDDMM, ATTENTION, FUSED_ATTENTION)


def of_computation(buffers: Mapping[str, Buffer]) -> Application:
    """Returns the application of one `sparsewave.compute`, whose kernel takes those in order."""
    return Application(
        COMPUTE, (Stage(COMPUTE, COMPUTE, tuple(buffers), (AUTO,)),), buffers, (ROWS, COLUMNS)
    )
