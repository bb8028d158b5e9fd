"""Plans for training, where values and per-entry results are operands of each call.

Those arrays list the entries in the order in which the matrix was given them, and it has no
entries that were added up. All arrays are contiguous, and dense rows aligned to 16 bytes.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from sparsewave.bundle.chips import Target
from sparsewave.bundle.elements import accumulator_of
from sparsewave.bundle.errors import InputError
from sparsewave.bundle.layouts import learning as layout
from sparsewave.bundle.layouts.segments import SOFTMAX_WORDS, Tiling
from sparsewave.bundle.request import Operand, Request
from sparsewave.runtime.matrices.csr import Csr
from sparsewave.runtime.matrices.structure import expand_offsets
from sparsewave.runtime.planning import segment_schedules
from sparsewave.runtime.planning.packing import Integers
from sparsewave.runtime.planning.plan import PADDING, Plan, Scratch, Types
from sparsewave.runtime.planning.sddmm import plan_sddmm
from sparsewave.runtime.planning.segment_schedules import Schedule
from sparsewave.runtime.planning.segments import Cut, teamed_segments
from sparsewave.runtime.planning.spmm import plan_spmm

_LANE_A_SEGMENT = Schedule(
    Tiling(lanes=1, vector=1, vectors=1, chunk=4, block_size=256),
    Cut(steps=2, patience=8, window=1024),
)
_WIDEST_WINNERS = 4
"""The 32-bit entry numbers that one access holds."""
_TO_SLOTS = ("values", "slot_entries", "slot_values")
_TO_GIVEN_ORDER = ("out", "entry_positions", "products")


def plan_sum(csr: Csr, target: Target, width: int, weighted: bool) -> Plan:
    """SpMM, for a call that also has `values` if it is `weighted`. Otherwise they are ones."""
    plan, types = plan_spmm(csr, target, width), Types.of(csr)
    order = plan.value_orders["slot_values"]
    if not weighted:
        ones = (order != PADDING).astype(csr.values.dtype)
        return replace(plan, arrays={**plan.arrays, "slot_values": ones}, value_orders={})
    slot_entries = np.append(_entries(csr), PADDING).astype(csr.columns.dtype)[order]
    return replace(
        plan,
        steps=(_gather(_TO_SLOTS, types, target), *plan.steps),
        arrays={**plan.arrays, "slot_entries": slot_entries},
        value_orders={},
        workspace={**plan.workspace, "slot_values": Scratch(types.value, order.shape)},
    )


def plan_products(csr: Csr, target: Target, depth: int) -> Plan:
    """SDDMM with values of one, into `products`."""
    plan, types = plan_sddmm(csr, target, depth), Types.of(csr)
    arrays = {"values": np.ones_like(csr.values), "entry_positions": _positions(csr)}
    return replace(
        plan,
        steps=(*plan.steps, _gather(_TO_GIVEN_ORDER, types, target)),
        arrays={**plan.arrays, **arrays},
        workspace={**plan.workspace, "out": Scratch(types.value, (csr.nnz,))},
    )


def plan_own_softmax(csr: Csr, target: Target) -> Plan:
    """Of the matrix's own values, into `out` in CSR's order."""
    return plan_softmax(csr.in_own_order(), target)


def plan_softmax(csr: Csr, target: Target, gradient: bool = False) -> Plan:
    """For a call with `values`, `out`, `alpha` and `beta`, and with `gradient` for that."""
    request = layout.softmax_gradient_request if gradient else layout.softmax_request
    plan = _teamed(csr, target, request, _LANE_A_SEGMENT, panels=1, words=SOFTMAX_WORDS)
    rows = expand_offsets(csr.offsets).astype(plan.arrays["entries"].dtype)[_positions(csr)]
    statistics = Scratch(accumulator_of(Types.of(csr).value), (csr.shape[0], layout.STATISTICS))
    return replace(
        plan,
        arrays={**plan.arrays, "entry_rows": rows},
        workspace={**plan.workspace, "statistics": statistics},
    )


def plan_maximum(csr: Csr, target: Target, width: int) -> Plan:
    """For a call with `values`, `b`, `c`, `winners`, `alpha` and `beta`."""
    schedule = segment_schedules.choose("spmm", csr, target, (width,), True)
    tiling = _with_winners(schedule.tiling)
    schedule, panels = replace(schedule, tiling=tiling), tiling.panels_across(width)
    plan = _teamed(csr, target, layout.maximum_request, schedule, panels, _two_shares(tiling))
    if plan.arrays["entries"].dtype != np.int32:
        raise InputError("the maximum needs fewer than 2**31 rows, columns and padded entries")
    return plan


def plan_maximum_gradient(csr: Csr, target: Target) -> Plan:
    types = Types.of(csr)
    return Plan(
        schedule="thread-per-output",
        reasons=("only the entries that won have a gradient",),
        steps=(layout.maximum_gradient_request(types.value, types.index, target),),
        arrays={"entry_columns": csr.columns[_positions(csr)]},
    )


def plan_attention_gradient(csr: Csr, target: Target, depth: int, width: int, keys: bool) -> Plan:
    """Of the queries; or, for the pattern's transpose, of the `keys` and values."""
    schedule = segment_schedules.choose("attention", csr, target, (depth, width), True)
    panels = schedule.tiling.panels_across(max(depth, width, 1))
    request = layout.key_value_gradient_request if keys else layout.query_gradient_request
    words = _two_shares(schedule.tiling) + SOFTMAX_WORDS
    return _teamed(csr, target, request, schedule, panels, words)


def catalog(target: Target) -> Iterator[Request]:
    for value in ("f32", "f64"):
        types = Types(value, "i32")
        yield from (_gather(names, types, target) for names in (_TO_SLOTS, _TO_GIVEN_ORDER))
        yield layout.maximum_gradient_request(value, "i32", target)
        for request in (layout.softmax_request, layout.softmax_gradient_request):
            yield request(value, "i32", _LANE_A_SEGMENT.tiling, target)
        for tiling in segment_schedules.tilings("spmm", value, target):
            yield layout.maximum_request(value, "i32", _with_winners(tiling), target)
        for tiling in segment_schedules.tilings("attention", value, target):
            for request in (layout.query_gradient_request, layout.key_value_gradient_request):
                yield request(value, "i32", tiling, target)


def _teamed(
    csr: Csr,
    target: Target,
    request: Callable[[str, str, Tiling, Target], Request],
    schedule: Schedule,
    panels: int,
    words: int,
) -> Plan:
    """A plan of one step, in which a lane's state has at most `words`."""
    types, tiling = Types.of(csr), schedule.tiling
    operands = request(types.value, types.index, tiling, target).operands
    finds_entries = any(operand.name == "entries" for operand in operands)
    segments = teamed_segments(csr, tiling, schedule.cut, target.wave_size, finds_entries)
    step, arrays = request(types.value, segments.index, tiling, target), dict(segments.arrays)
    if finds_entries:
        first_lines = segments.order[: len(arrays["segment_rows"]) * tiling.chunk]
        arrays["segment_positions"] = first_lines[:: tiling.chunk]
        arrays["entries"] = _entries(csr).astype(first_lines.dtype)
    extra_words = words - tiling.vector * tiling.vectors
    return Plan(
        schedule="segments",
        reasons=(*schedule.reasons, *segments.reasons),
        steps=(step,),
        arrays=arrays,
        workspace=segments.workspace(types.value, tiling, panels, extra_words),
    )


def _with_winners(tiling: Tiling) -> Tiling:
    return replace(tiling, vector=min(tiling.vector, _WIDEST_WINNERS))


def _two_shares(tiling: Tiling) -> int:
    return 2 * tiling.vector * tiling.vectors


def _gather(names: tuple[str, str, str], types: Types, target: Target) -> Request:
    elements = (types.value, types.index, types.value)
    return Request("gather", tuple(map(Operand, names, elements)), target)


def _positions(csr: Csr) -> Integers:
    """The CSR position of each entry as it was given."""
    return np.arange(csr.nnz, dtype=csr.columns.dtype) if csr.slots is None else csr.slots


def _entries(csr: Csr) -> Integers:
    """The inverse of `_positions`."""
    entries = np.empty_like(csr.columns)
    entries[_positions(csr)] = np.arange(csr.nnz, dtype=entries.dtype)
    return entries
