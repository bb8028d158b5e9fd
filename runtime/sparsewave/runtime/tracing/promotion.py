"""NumPy's and PyTorch's rules for the type of a result, over MLIR's names for the types."""

import contextlib
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from sparsewave.bundle.elements import FLOATS, dtype_of

INTEGERS = ("i32", "i64")
ELEMENTS = (*FLOATS, *INTEGERS, "i1")
"""The types that a traced value can have."""

AS_IN_PYTORCH = ContextVar("as_in_pytorch", default=False)
"""Whether PyTorch's rules hold, under which integers never make a float wider than float32."""

_PYTHON_TYPES = ("i1", "i64", "f64")
_WIDENING = ("i1", *INTEGERS, *FLOATS)


class Type(NamedTuple):
    element: str
    is_weak: bool = False
    """Whether it is a Python number's, which gives way to an array's type of the same kind."""

    @property
    def is_float(self) -> bool:
        return self.element in FLOATS

    @property
    def arithmetic(self) -> str:
        """The type in which kernels compute it. They widen 16-bit floats."""
        return "f32" if self.element in ("f16", "bf16") else self.element

    @property
    def arithmetic_dtype(self) -> np.dtype[Any]:
        return dtype_of(self.arithmetic)

    def as_float(self) -> "Type":
        return self if self.is_float else Type(default_float(), self.is_weak)


@contextlib.contextmanager
def pytorch_rules() -> Iterator[None]:
    token = AS_IN_PYTORCH.set(True)
    try:
        yield
    finally:
        AS_IN_PYTORCH.reset(token)


def type_of_number(number: float) -> Type:
    return Type(_PYTHON_TYPES[isinstance(number, float) + (not isinstance(number, bool))], True)


def promoted(types: Sequence[Type], ranks: Sequence[int] = ()) -> Type:
    """Returns the type of a result, given its operands' types and perhaps their ranks."""
    strong = {each.element for each in types if not each.is_weak}
    kind = max(_kind(each.element) for each in types)
    if not strong:
        return Type(_PYTHON_TYPES[kind], is_weak=True)
    if kind > max(map(_kind, strong)):
        return Type(default_float() if kind == 2 else _PYTHON_TYPES[kind])
    if AS_IN_PYTORCH.get():  # Only the highest kind counts, and there arrays outrank scalars.
        strong = {element for element in strong if _kind(element) == kind}
        arrays = {each.element for each, rank in zip(types, ranks, strict=False) if rank}
        strong = strong & arrays or strong
    if strong.intersection(INTEGERS) and strong.intersection(FLOATS):
        return Type("f64")
    if strong >= {"f16", "bf16"}:
        strong.add("f32")
    return Type(max(strong, key=_WIDENING.index))


def default_float() -> str:
    return "f32" if AS_IN_PYTORCH.get() else "f64"


def _kind(element: str) -> int:
    """Returns 0 for a boolean, 1 for an integer and 2 for a float."""
    return (element != "i1") + (element in FLOATS)
