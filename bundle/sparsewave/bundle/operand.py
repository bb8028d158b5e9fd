"""The typed operands of a kernel."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Operand:
    """An array or a scalar that a kernel takes. The runtime binds it by `name`."""

    name: str
    element: str
    shape: tuple[int | None, ...] | None = (None,)
    """The extents, or None for a scalar. An extent of None is known only at launch."""
    strides: tuple[int | None, ...] | None = None
    """The strides in elements, or None for row-major. A stride of None is known only at launch."""


def scalar(name: str, element: str) -> Operand:
    return Operand(name, element, shape=None)
