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
    mapping = "wave-per-row" if mapping == "auto" else mapping
    threads = named.checked_block_size(block_size, target, mapping)
    return named.named_spmv(csr.shape[0], Types.of(csr), target, mapping, threads)


def catalog(target: Target) -> Iterator[Request]:
    for value in ("f32", "f64"):
        for mapping in named.SPMV_MAPPINGS:
            types = Types(value, "i32")
            yield from named.named_spmv(0, types, target, mapping, named.DEFAULT_BLOCK_SIZE).steps
