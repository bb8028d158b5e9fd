"""Planners: from a matrix's structure and a target to a `Plan`. They touch no device."""

from collections.abc import Iterator

from sparsewave.bundle.chips import Target
from sparsewave.bundle.request import Request
from sparsewave.runtime.planning import attention, learning, sddmm, spmm, spmv
from sparsewave.runtime.planning.attention import plan_attention
from sparsewave.runtime.planning.sddmm import plan_sddmm
from sparsewave.runtime.planning.spmm import plan_spmm
from sparsewave.runtime.planning.spmv import plan_spmv

__all__ = ["MAPPINGS", "catalog", "plan_attention", "plan_sddmm", "plan_spmm", "plan_spmv"]

_OPERATIONS = {"spmv": spmv, "spmm": spmm, "sddmm": sddmm, "attention": attention}
MAPPINGS = {name: operation.MAPPINGS for name, operation in _OPERATIONS.items()}


def catalog(target: Target) -> Iterator[Request]:
    """Every request that the planners make when given no block size."""
    for operation in (*_OPERATIONS.values(), learning):
        yield from operation.catalog(target)
