"""Chooses how to multiply a matrix by a vector."""

from collections.abc import Iterator

from sparsewave.bundle.chips import Target
from sparsewave.bundle.errors import InputError
from sparsewave.bundle.request import Request
from sparsewave.runtime.matrices.csr import Csr
from sparsewave.runtime.planning import named
from sparsewave.runtime.planning.plan import Plan, Types

MAPPINGS = ("auto", *named.SPMV_MAPPINGS)


def plan_spmv(
    csr: Csr, target: Target, mapping: str = "auto", block_size: int | None = None
) -> Plan:
    if mapping not in MAPPINGS:
        raise InputError(f"unknown SpMV mapping {mapping!r}; choose from {', '.join(MAPPINGS)}")
    if mapping == "auto":
        from sparsewave.runtime.planning.spmv_schedules import (
            SliceKernel,
            Slices,
            TileKernel,
            Tiles,
            plan_of,
        )

        if csr.nnz < 4e6:
            return plan_of(csr, target, Tiles(TileKernel(256, 4)))
        return plan_of(
            csr,
            target,
            Slices(SliceKernel(), 32, 512)
            if csr.nnz > 4 * csr.shape[0]
            else Tiles(TileKernel(256, 8)),
        )
    threads = named.checked_block_size(block_size, target, mapping)
    return named.named_spmv(csr.shape[0], Types.of(csr), target, mapping, threads)


def catalog(target: Target) -> Iterator[Request]:
    for value in ("f32", "f64"):
        for mapping in named.SPMV_MAPPINGS:
            types = Types(value, "i32")
            yield from named.named_spmv(0, types, target, mapping, named.DEFAULT_BLOCK_SIZE).steps
