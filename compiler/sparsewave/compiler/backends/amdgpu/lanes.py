"""Moves values between a wave's lanes, without going through LDS hardware where it can."""

from functools import partial

from sparsewave.bundle.chips import Target
from sparsewave.compiler.backends.llvm.builder import (
    assembly,
    enumerator,
    flag,
    i32,
    intrinsic,
    map_words,
)
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.control import for_loop
from sparsewave.compiler.ir.builder.lanes import UNIFORM
from sparsewave.compiler.ir.builder.values import Value, select
from sparsewave.compiler.ir.operations import before, find, known_integer, replace

_ROW, _HALF = 16, 32
_ALL = 0xF

CONTROLS = {
    "quad_perm": 0x000,
    "row_shl": 0x100,
    "row_shr": 0x110,
    "row_ror": 0x120,
    "wave_shl": 0x130,
    "wave_rol": 0x134,
    "wave_shr": 0x138,
    "wave_ror": 0x13C,
    "row_mirror": 0x140,
    "row_half_mirror": 0x141,
    "row_bcast_15": 0x142,
    "row_bcast_31": 0x143,
    "row_xmask": 0x160,
}
"""DPP's patterns. One that takes an argument adds it to this number."""


def lower_shuffles(module: ir.Operation, target: Target) -> None:
    for op in find(module, "gpu.shuffle"):
        value, offset, width = map(Value, op.operands)
        mode = enumerator(
            op.attributes["mode"], "#gpu<shuffle_mode {}>", "xor", "up", "down", "idx"
        )
        distance, span = (known_integer(operand.handle) for operand in (offset, width))
        is_fixed = distance is not None and span is not None and span.bit_count() == 1
        distance, span = distance or 0, min(span or target.wave_size, target.wave_size)
        with before(op):
            valid = flag(True)
            if is_fixed and 0 <= distance < span and mode == "xor":
                move = partial(_exchange, target, distance, UNIFORM in op.attributes)
            elif is_fixed and 0 <= distance < span == target.wave_size and mode == "idx":
                move = partial(read_lane, lane=offset)
            else:
                source, valid = _source_lane(target, mode, offset, width)
                move = partial(_gather, target, source, span)
            replace(op, [map_words(move, value).handle, valid.handle])


def dpp(
    word: Value,
    control: int,
    old: Value | None = None,
    rows: int = _ALL,
    banks: int = _ALL,
    zero_fill: bool = True,
) -> Value:
    """Builds a DPP move. With the defaults, LLVM folds it into the instruction that uses it."""
    operands = [i32(0) if old is None else old, word, *map(i32, (control, rows, banks))]
    return intrinsic("llvm.amdgcn.update.dpp", [*operands, flag(zero_fill)], word.type)


def quad_permutation(sources: list[int]) -> int:
    return sum(source << 2 * lane for lane, source in enumerate(sources))


def is_rdna(target: Target) -> bool:
    return target.chip.generation >= 10


def active_lanes(target: Target) -> Value:
    return intrinsic("llvm.amdgcn.ballot", [flag(True)], types.integer(target.wave_size))


def _lane(target: Target) -> Value:
    lane = intrinsic("llvm.amdgcn.mbcnt.lo", [i32(-1), i32(0)], types.integer(32))
    if target.wave_size > _HALF:
        lane = intrinsic("llvm.amdgcn.mbcnt.hi", [i32(-1), lane], lane.type)
    return lane


def read_lane(word: Value, lane: Value) -> Value:
    return intrinsic("llvm.amdgcn.readlane", [word, lane], word.type)


def _exchange(target: Target, mask: int, is_uniform: bool, word: Value) -> Value:
    """Returns, in each lane, the `word` of lane `lane ^ mask`."""
    is_uniform = is_uniform and mask.bit_count() == 1
    if mask & _HALF:
        if target.chip.generation >= 11:
            word = _swap_halves(word)
        elif is_uniform:
            low, high = (read_lane(word, i32(first)) for first in (0, _HALF))
            return select(_lane(target) < _HALF, high, low)
        else:
            return _gather(target, _lane(target) ^ mask, target.wave_size, word)
    if mask & _ROW:
        if not is_rdna(target):
            pattern = (mask % _HALF) << 10 | (_HALF - 1)  # Lane & 31, then xor.
            return intrinsic("llvm.amdgcn.ds.swizzle", [word, i32(pattern)], word.type)
        same_lanes = (i32(0x76543210), i32(0xFEDCBA98 - 2**32))
        operands = [word, word, *same_lanes, flag(False), flag(True)]
        word = _pinned(intrinsic("llvm.amdgcn.permlanex16", operands, word.type))
    for control in _controls_within_row(target, mask % _ROW, is_uniform):
        word = dpp(word, control)
    return word


def _controls_within_row(target: Target, mask: int, is_uniform: bool) -> list[int]:
    """Returns the DPP controls that together read lane `lane ^ mask` within a row of 16.

    CDNA has no DPP for xor, but a mirror is xor 7 or 15, and a rotation by 8 is xor 8.
    """
    if mask < 4:
        return [quad_permutation([lane ^ mask for lane in range(4)])] if mask else []
    if is_rdna(target):
        return [CONTROLS["row_xmask"] + mask]
    coarse = {
        1: (CONTROLS["row_half_mirror"], 7),
        2: (CONTROLS["row_ror"] + 8, 8),
        3: (CONTROLS["row_mirror"], 15),
    }
    control, applied = coarse[mask // 4]
    return [control, *_controls_within_row(target, 0 if is_uniform else mask ^ applied, False)]


def _swap_halves(word: Value) -> Value:
    return _pinned(intrinsic("llvm.amdgcn.permlane64", [word], word.type))


def _pinned(word: Value) -> Value:
    """Returns `word`, pinned in place so that LLVM 19 cannot sink its permlane into a branch.

    In the branch, the lanes that the permlane reads would be inactive.
    """
    return assembly("", "=v,0", [word], [word.type], has_side_effects=True)[0]


def _source_lane(target: Target, mode: str, offset: Value, width: Value) -> tuple[Value, Value]:
    """Returns the lane that a shuffle reads, and whether that is in the reader's group.

    If it is not, the reader reads itself.
    """
    lane = _lane(target)
    first = select(lane < width, i32(0), lane & -width)
    sources = {
        "xor": lambda: lane ^ offset,
        "up": lambda: lane - offset,
        "down": lambda: lane + offset,
        "idx": lambda: first + offset,
    }
    source = sources[mode]()
    valid = (source >= first) & (source < first + width)
    return select(valid, source, lane), valid


def _gather(target: Target, source: Value, span: int, word: Value) -> Value:
    """Returns, in each lane, the `word` of lane `source`, which is among the same `span` lanes."""

    def permute(lane: Value, moved: Value) -> Value:
        return intrinsic("llvm.amdgcn.ds.bpermute", [lane << 2, moved], word.type)

    if span <= _HALF or not is_rdna(target):
        return permute(source, word)
    # Before RDNA 4, ds_bpermute stays within each half of a wave of 64.
    if target.chip.generation >= 11:
        crossing = (source ^ _lane(target)) & _HALF
        near = source ^ crossing
        return select(crossing == 0, permute(near, word), permute(near, _swap_halves(word)))

    @for_loop(0, i32(target.wave_size), initial=word)
    def gathered(lane: Value, so_far: Value) -> Value:
        return select(source == lane, read_lane(word, lane), so_far)

    return gathered
