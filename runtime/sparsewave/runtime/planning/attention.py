"""Chooses how to run attention over a matrix's pattern."""

from collections.abc import Iterator

from sparsewave.bundle.chips import Target
from sparsewave.bundle.layouts import segments as layout
from sparsewave.bundle.request import Request
from sparsewave.runtime.matrices.csr import Csr
from sparsewave.runtime.planning import segment_schedules
from sparsewave.runtime.planning.plan import Plan, Types
from sparsewave.runtime.planning.segment_schedules import Schedule
from sparsewave.runtime.planning.segments import teamed_segments

MAPPINGS = ("auto",)


def plan_attention(
    csr: Csr, target: Target, heads: int, depth: int, width: int, aligned: bool = True
) -> Plan:
    """For a call with `query`, `key`, `value`, `output`, `scale`, `alpha` and `beta`.

    The arrays are rows x heads x `depth` or `width`, and `aligned` to 16 bytes or not.
    """
    schedule = segment_schedules.choose("attention", csr, target, (depth, width), aligned, heads)
    return scheduled_attention(csr, target, heads, width, schedule)


def scheduled_attention(
    csr: Csr, target: Target, heads: int, width: int, schedule: Schedule
) -> Plan:
    types, tiling = Types.of(csr), schedule.tiling
    segments = teamed_segments(csr, tiling, schedule.cut, target.wave_size)
    panels = heads * tiling.panels_across(width)
    return Plan(
        schedule="segments",
        reasons=(*schedule.reasons, *segments.reasons),
        steps=(layout.attention_request(types.value, segments.index, tiling, target),),
        arrays=segments.arrays,
        workspace=segments.workspace(types.value, tiling, panels, layout.SOFTMAX_WORDS),
    )


def catalog(target: Target) -> Iterator[Request]:
    for value in ("f32", "f64"):
        for tiling in segment_schedules.tilings("attention", value, target):
            yield layout.attention_request(value, "i32", tiling, target)
