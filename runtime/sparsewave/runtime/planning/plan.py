"""A plan: what is worked out once for a matrix's structure, and run many times."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from sparsewave.bundle.elements import element_of
from sparsewave.bundle.request import Request
from sparsewave.runtime.matrices.csr import Csr

PADDING = -1
"""In a value order, a slot that holds zero rather than a stored value."""


@dataclass(frozen=True)
class Types:
    """A matrix's element types."""

    value: str
    index: str

    @staticmethod
    def of(csr: Csr) -> "Types":
        return Types(element_of(csr.values.dtype), element_of(csr.columns.dtype))


@dataclass(frozen=True)
class Scratch:
    """An array of a plan's workspace. It is zeroed once; kernels leave it fit for the next call."""

    element: str
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Plan:
    """Steps that run in order, and the arrays that they read.

    A step's operands are bound by name, from the call (`x`, `y`, `alpha`, ...), the matrix
    (`offsets`, `columns`, `values`) and the fields below. Nothing here depends on the matrix's
    values or on a device, and no kernel writes anything of it but the workspace.
    """

    schedule: str
    """Its short name, such as `wave-per-row`."""
    reasons: tuple[str, ...]
    steps: tuple[Request, ...]
    arrays: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    """Derived from the structure."""
    value_orders: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    """For each rearranged copy of the values, the CSR position behind each slot, or `PADDING`."""
    scalars: Mapping[str, int] = field(default_factory=dict)
    workspace: Mapping[str, Scratch] = field(default_factory=dict)
    """Every stream that runs the plan has its own."""
