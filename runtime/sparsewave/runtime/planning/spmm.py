"""Chooses how to multiply a matrix by a dense one."""

from collections.abc import Iterator

from sparsewave.bundle.chips import Target
from sparsewave.bundle.errors import InputError
from sparsewave.bundle.layouts import segments as layout
from sparsewave.bundle.request import Request
from sparsewave.runtime.matrices.csr import Csr
from sparsewave.runtime.planning import named, segment_schedules
from sparsewave.runtime.planning.plan import Plan, Types
from sparsewave.runtime.planning.segment_schedules import Schedule
from sparsewave.runtime.planning.segments import teamed_segments

_NAMED_MAPPINGS = ("thread-per-output", "wave-per-row-tile", "thread-per-position")
MAPPINGS = ("auto", *_NAMED_MAPPINGS)


def plan_spmm(
    csr: Csr,
    target: Target,
    width: int,
    mapping: str = "auto",
    block_size: int | None = None,
    aligned: bool = True,
) -> Plan:
    """For a call with `b`, `c`, `alpha` and `beta`, the arrays `aligned` to 16 bytes or not."""
    if mapping not in MAPPINGS:
        raise InputError(f"unknown SpMM mapping {mapping!r}; choose from {', '.join(MAPPINGS)}")
    if mapping != "auto":
        threads = named.checked_block_size(block_size, target, mapping)
        return named.named_product(
            "spmm", (csr.shape[0], width), Types.of(csr), target, mapping, threads
        )
    if block_size is not None:
        raise InputError(f"a block size needs a mapping by name: {', '.join(_NAMED_MAPPINGS)}")
    schedule = segment_schedules.choose("spmm", csr, target, (width,), aligned)
    return scheduled_spmm(csr, target, width, schedule)


def scheduled_spmm(csr: Csr, target: Target, width: int, schedule: Schedule) -> Plan:
    types, tiling = Types.of(csr), schedule.tiling
    segments = teamed_segments(csr, tiling, schedule.cut, target.wave_size)
    return Plan(
        schedule="segments",
        reasons=(*schedule.reasons, *segments.reasons),
        steps=(layout.spmm_request(types.value, segments.index, tiling, target),),
        arrays=segments.arrays,
        value_orders={"slot_values": segments.order},
        workspace=segments.workspace(types.value, tiling, tiling.panels_across(width)),
    )


def catalog(target: Target) -> Iterator[Request]:
    for value in ("f32", "f64"):
        for tiling in segment_schedules.tilings("spmm", value, target):
            yield layout.spmm_request(value, "i32", tiling, target)
        for mapping in _NAMED_MAPPINGS:
            types = Types(value, "i32")
            yield from named.named_product(
                "spmm", (0, 0), types, target, mapping, named.DEFAULT_BLOCK_SIZE
            ).steps
