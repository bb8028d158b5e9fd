"""A kernel request: all that the compiler needs, and all that a kernel depends on."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from sparsewave.bundle.chips import Target

Setting = int | str | bool


@dataclass(frozen=True)
class Operand:
    """An operand of the requested operation. The runtime binds it by `name`."""

    name: str
    element: str
    shape: tuple[int | None, ...] | None = (None,)
    """None for a scalar. An extent of None is known only at launch."""
    strides: tuple[int | None, ...] | None = None
    """In elements, with None known only at launch; None altogether for row-major."""


def scalar(name: str, element: str) -> Operand:
    return Operand(name, element, shape=None)


@dataclass(frozen=True, eq=False)
class Request:
    """One operation of the dialect over typed operands, and how to compile it."""

    operation: str
    """Its name after `sparsewave.`."""
    operands: tuple[Operand, ...]
    target: Target
    attributes: Mapping[str, Setting] = field(default_factory=dict)
    """The operation's own, as in generic syntax. Integers are i64."""
    options: Mapping[str, Setting] = field(default_factory=dict)
    """The pipeline's, such as `spmv-mapping`."""
    body: str | None = None
    """The operation's region, as MLIR from `^bb0(` to the yield."""
    layout_version: int = 0
    """Of the planned arrays that the operation reads; 0 if it reads none."""

    def to_json(self) -> dict[str, Any]:
        return {
            "operation": self.operation,
            "operands": [[o.name, o.element, o.shape, o.strides] for o in self.operands],
            "chip": self.target.chip.name,
            "wave_size": self.target.wave_size,
            "attributes": dict(self.attributes),
            "options": dict(self.options),
            "body": self.body,
            "layout_version": self.layout_version,
        }

    @staticmethod
    def from_json(data: Mapping[str, Any]) -> "Request":
        def extents(listed: list[int | None] | None) -> tuple[int | None, ...] | None:
            return None if listed is None else tuple(listed)

        return Request(
            data["operation"],
            tuple(Operand(n, e, extents(s), extents(t)) for n, e, s, t in data["operands"]),
            Target.of(data["chip"], data["wave_size"]),
            data["attributes"],
            data["options"],
            data["body"],
            data["layout_version"],
        )

    @cached_property
    def key(self) -> str:
        """Names the request in kernel packs, so it must never change for an existing request."""
        text = json.dumps(self.to_json(), sort_keys=True, separators=(",", ":"))
        return hashlib.sha256(text.encode()).hexdigest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Request) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)
