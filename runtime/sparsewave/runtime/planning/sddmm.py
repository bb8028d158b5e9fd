"""Chooses how to sample a dense product at a matrix's entries."""

from collections.abc import Iterator

from sparsewave.bundle.chips import Target
from sparsewave.bundle.layouts import segments as layout
from sparsewave.bundle.request import Request
from sparsewave.runtime.matrices.csr import Csr
from sparsewave.runtime.planning import segment_schedules
from sparsewave.runtime.planning.plan import Plan, Types
from sparsewave.runtime.planning.segment_schedules import Schedule
from sparsewave.runtime.planning.segments import independent_segments

MAPPINGS = ("auto",)


def plan_sddmm(csr: Csr, target: Target, depth: int, aligned: bool = True) -> Plan:
    """For a call with `lhs`, `rhs`, `out`, `alpha` and `beta`.

    `rhs` has a row for each of the matrix's columns. It and `lhs` are `aligned` to 16 bytes or not.
    """
    schedule = segment_schedules.choose("sddmm", csr, target, (depth,), aligned)
    return scheduled_sddmm(csr, target, schedule)


def scheduled_sddmm(csr: Csr, target: Target, schedule: Schedule) -> Plan:
    types = Types.of(csr)
    segments = independent_segments(csr, schedule.tiling, schedule.cut, target.wave_size)
    return Plan(
        schedule="segments",
        reasons=(*schedule.reasons, *segments.reasons),
        steps=(layout.sddmm_request(types.value, segments.index, schedule.tiling, target),),
        arrays=segments.arrays,
    )


def catalog(target: Target) -> Iterator[Request]:
    for value in ("f32", "f64"):
        for tiling in segment_schedules.tilings("sddmm", value, target):
            yield layout.sddmm_request(value, "i32", tiling, target)
