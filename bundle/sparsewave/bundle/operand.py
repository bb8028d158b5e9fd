"""The typed operands of a kernel."""

from dataclasses import dataclass

Strides = tuple[int | None, ...]
"""They count elements. A stride of None is known only at launch."""

COLUMN_MAJOR: Strides = (1, None)


@dataclass(frozen=True)
class Operand:
    """An array or a scalar that a kernel takes. The runtime binds it by `name`."""

    name: str
    element: str
    shape: tuple[int | None, ...] | None = (None,)
    """The extents, or None for a scalar. An extent of None is known only at launch."""
    strides: Strides | None = None
    """They are None for a row-major array."""


def scalar(name: str, element: str) -> Operand:
    return Operand(name, element, shape=None)
