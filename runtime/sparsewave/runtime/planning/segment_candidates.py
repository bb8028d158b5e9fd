"""The tuner's candidates for SpMM, SDDMM and attention: the default, with one thing changed."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from sparsewave.bundle.chips import MAX_BLOCK_SIZE, Target
from sparsewave.bundle.layouts import segments as layout
from sparsewave.bundle.layouts.segments import SHUFFLE_REACH, Tiling
from sparsewave.bundle.request import Request
from sparsewave.runtime.matrices.csr import Csr
from sparsewave.runtime.planning.attention import scheduled_attention
from sparsewave.runtime.planning.candidates import Candidate, settings_of
from sparsewave.runtime.planning.plan import Plan
from sparsewave.runtime.planning.sddmm import scheduled_sddmm
from sparsewave.runtime.planning.segment_schedules import Schedule, choose, tilings
from sparsewave.runtime.planning.segments import Cut
from sparsewave.runtime.planning.spmm import scheduled_spmm

_REQUESTS = {
    "spmm": layout.spmm_request,
    "sddmm": layout.sddmm_request,
    "attention": layout.attention_request,
}
_REGISTER_BYTES = 4


def of_spmm(csr: Csr, target: Target, width: int, aligned: bool) -> Iterator[Candidate]:
    default = choose("spmm", csr, target, (width,), aligned)
    return _around(default, csr, target, partial(scheduled_spmm, csr, target, width), gathers=1)


def of_sddmm(csr: Csr, target: Target, depth: int, aligned: bool) -> Iterator[Candidate]:
    default = choose("sddmm", csr, target, (depth,), aligned)
    return _around(default, csr, target, partial(scheduled_sddmm, csr, target), gathers=1)


def of_attention(
    csr: Csr, target: Target, heads: int, depth: int, width: int, aligned: bool
) -> Iterator[Candidate]:
    default = choose("attention", csr, target, (depth, width), aligned, heads)
    plan = partial(scheduled_attention, csr, target, heads, width)
    return _around(default, csr, target, plan, gathers=2)


def catalog(target: Target) -> Iterator[Request]:
    for operation, request in _REQUESTS.items():
        for value in ("f32", "f64"):
            for default in tilings(operation, value, target):
                for tiling in (default, *_other_tilings(default, target)):
                    yield request(value, "i32", tiling, target)


def _around(
    default: Schedule, csr: Csr, target: Target, plan: Callable[[Schedule], Plan], gathers: int
) -> Iterator[Candidate]:
    """A lane holds a chunk of rows of each operand that it `gathers`, and one row of its own."""
    tiling, cut = default.tiling, default.cut
    schedules = [default, *(Schedule(tiling, other) for other in _other_cuts(cut))]
    schedules += [
        Schedule(other, _scaled(cut, tiling.chunk / other.chunk))
        for other in _other_tilings(tiling, target)
    ]
    for schedule in schedules:
        tiling = schedule.tiling
        row = tiling.vectors * -(-tiling.vector * csr.values.itemsize // _REGISTER_BYTES)
        registers = gathers * (tiling.chunk + 1) * row
        settings = settings_of(tiling, schedule.cut)
        yield Candidate(settings, registers, tiling.block_size, partial(plan, schedule))


def _other_tilings(tiling: Tiling, target: Target) -> Iterator[Tiling]:
    """None has a narrower panel, so each serves all the widths that `tiling` does."""
    lanes, vectors = tiling.lanes, tiling.vectors
    for block_size in (tiling.block_size // 2, tiling.block_size * 2):
        if target.wave_size <= block_size <= MAX_BLOCK_SIZE:
            yield replace(tiling, block_size=block_size)
    yield from (replace(tiling, chunk=chunk) for chunk in (2, 4, 8) if chunk != tiling.chunk)
    if lanes > 2:
        yield replace(tiling, lanes=lanes // 2, vectors=vectors * 2)
    if vectors > 1 and lanes < SHUFFLE_REACH:
        yield replace(tiling, lanes=lanes * 2, vectors=vectors // 2)
        yield replace(tiling, lanes=lanes * 2)
    if vectors == 2:
        yield from (replace(tiling, vectors=4, chunk=chunk) for chunk in (4, 16))


def _other_cuts(cut: Cut) -> Iterator[Cut]:
    yield from (_scaled(cut, factor) for factor in (1 / 4, 1 / 2, 2, 4))
    yield replace(cut, patience=cut.patience * 4)
    yield from (replace(cut, window=window) for window in (cut.window // 8, cut.window * 8))


def _scaled(cut: Cut, factor: float) -> Cut:
    steps, patience = (max(int(chunks * factor), 1) for chunks in (cut.steps, cut.patience))
    return replace(cut, steps=steps, patience=patience)
