"""A plan: what is worked out once for a matrix's structure, and run many times."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, NamedTuple

from sparsewave.bundle.request import Request
from sparsewave.runtime.arrays import DeviceArray

_NOTHING: Mapping[str, Any] = MappingProxyType({})


@dataclass(frozen=True, eq=False)
class Packing:
    """A structure in one storage format. It depends on no values, and no kernel writes it."""

    arrays: Mapping[str, DeviceArray]
    value_order: DeviceArray | None = None
    """The CSR position behind each element of `slot_values`, or -1 for a zero."""
    parts: int = 0
    """How many parts the split rows have in all."""
    is_compact: bool = False
    """Whether the column indices are stored compressed, which the kernel must know."""
    reasons: tuple[str, ...] = ()


class Step(NamedTuple):
    """A kernel request, with the operands that are the step's own."""

    request: Request
    packing: Packing | None = None
    scalars: Mapping[str, int] = _NOTHING


class Scratch(NamedTuple):
    """An array of a plan's workspace. It is zeroed once; kernels leave it fit for the next call."""

    element: str
    shape: tuple[int, ...]


class Plan(NamedTuple):
    """Steps that run in order. It depends on no values.

    A step's operands are bound by name: from the step itself, from the workspace, from the matrix
    (`offsets`, `columns`, `values`) and from the call.
    """

    schedule: str
    """Its short name, such as `wave-per-row`."""
    reasons: tuple[str, ...]
    steps: tuple[Step, ...]
    workspace: Mapping[str, Scratch] = _NOTHING
    """Every stream that runs the plan has its own."""

    def because(self, *reasons: str) -> "Plan":
        """Returns this plan with `reasons` ahead of its own."""
        return self._replace(reasons=(*reasons, *self.reasons))
