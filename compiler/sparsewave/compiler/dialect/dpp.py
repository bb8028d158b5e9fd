"""A stand-in for `amdgpu.dpp`, on a toolchain that lacks it."""

from sparsewave.compiler.dialect.fields import (
    Enumeration,
    Flag,
    Integer,
    Scalar,
    ScalarResult,
    is_integer,
)
from sparsewave.compiler.dialect.operation import Operation
from sparsewave.compiler.ir.bindings import ir

_ROW_SHIFTS = ("row_shl", "row_shr", "row_ror")
_WITHOUT_ARGUMENT = (
    *("wave_shl", "wave_shr", "wave_rol", "wave_ror"),
    *("row_mirror", "row_half_mirror", "row_bcast_15", "row_bcast_31"),
)


class AmdgpuDpp(Operation):
    """Reads `source` from another lane. It is written and printed as `amdgpu.dpp`."""

    name = "sparsewave.amdgpu_dpp"
    pure = True
    stable = False

    old = Scalar()
    source = Scalar()
    kind = Enumeration("quad_perm", *_ROW_SHIFTS, *_WITHOUT_ARGUMENT)
    row_mask = Integer(maximum=15)
    bank_mask = Integer(maximum=15)
    bound_ctrl = Flag()
    result = ScalarResult()

    @property
    def argument(self) -> list[int]:
        """Returns the four lanes of `quad_perm`, the distance of a row shift, or nothing."""
        attribute = self.attribute("permArgument")
        if attribute is None:
            return []
        parts = attribute if isinstance(attribute, ir.ArrayAttr) else [attribute]
        return [part.value for part in parts if is_integer(part)]

    def verify(self) -> None:
        type = self.result.type
        if self.old.type != type or self.source.type != type:
            raise self.error(f"'old' and 'source' must both be {type}")
        if not isinstance(type, ir.IntegerType | ir.FloatType) or type.width > 64:
            raise self.error(f"moves integers and floats of at most 64 bits, not {type}")
        if self.kind == "quad_perm":
            count, allowed, rule = 4, range(4), "four lanes from 0 to 3"
        elif self.kind in _ROW_SHIFTS:
            count, allowed, rule = 1, range(1, 16), "a distance from 1 to 15"
        else:
            count, allowed, rule = 0, range(0), "no argument"
        if len(self.argument) != count or not all(number in allowed for number in self.argument):
            raise self.error(f"{self.kind} takes {rule}, but has {self.argument}")
