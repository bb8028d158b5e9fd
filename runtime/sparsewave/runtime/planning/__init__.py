"""Planners: from a matrix's structure and a target to a `Plan`. They touch no device."""

from collections.abc import Iterator

from sparsewave.bundle.chips import Target
from sparsewave.bundle.request import Request
from sparsewave.runtime.planning import spmv
from sparsewave.runtime.planning.spmv import plan_spmv

__all__ = ["MAPPINGS", "catalog", "plan_spmv"]

_OPERATIONS = {"spmv": spmv}
MAPPINGS = {name: operation.MAPPINGS for name, operation in _OPERATIONS.items()}


def catalog(target: Target) -> Iterator[Request]:
    """Every request that the planners make when given no block size."""
    for operation in _OPERATIONS.values():
        yield from operation.catalog(target)
