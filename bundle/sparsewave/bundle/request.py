"""A kernel request: all that the compiler needs, and all that a kernel depends on."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from sparsewave.bundle.chips import Target
from sparsewave.bundle.computation import Computation
from sparsewave.bundle.operand import Operand, scalar

__all__ = ["Operand", "Request", "Setting", "scalar"]

Setting = int | str | bool


@dataclass(frozen=True, eq=False)
class Request:
    """One operation of the dialect over typed operands, and how to compile it."""

    operation: str
    """The operation's name after `sparsewave.`."""
    operands: tuple[Operand, ...]
    target: Target
    attributes: Mapping[str, Setting] = field(default_factory=dict)
    """The operation's attributes, as in generic syntax. Integers are i64."""
    options: Mapping[str, Setting] = field(default_factory=dict)
    """The pipeline's options, such as `spmv-mapping`."""
    body: str | None = None
    """The operation's region, as MLIR from `^bb0(` to the yield."""
    layout_version: int = 0
    """The version of the format whose arrays the operation reads, or 0 for plain CSR."""
    computation: Computation | None = None
    """What a `compute` operation computes. Its storage operands come before the computation's."""

    @staticmethod
    def to_compute(
        computation: Computation,
        traversal: str,
        config: Mapping[str, Setting],
        storage: Iterable[Operand],
        target: Target,
        version: int = 0,
    ) -> "Request":
        """Returns the request for `computation` under a traversal, which reads `storage`."""
        operands, attributes = (*storage, *computation.operands), {"traversal": traversal, **config}
        return Request("compute", operands, target, attributes, {}, None, version, computation)

    @property
    def name(self) -> str:
        """Returns the name of the request's kernels: its traversal's, routine's or operation's."""
        name = self.attributes.get("traversal") or self.attributes.get("routine", self.operation)
        return str(name).replace("-", "_")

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
            **({"computation": self.computation.to_json()} if self.computation else {}),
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
            Computation.from_json(data["computation"]) if "computation" in data else None,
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
