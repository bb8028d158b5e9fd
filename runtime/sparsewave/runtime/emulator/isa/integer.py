"""The vector unit's moves and integer instructions."""

from typing import Any

import numpy as np

from sparsewave.runtime.emulator.isa import bits
from sparsewave.runtime.emulator.isa.alu import Definitions, Function
from sparsewave.runtime.emulator.isa.bits import same, shift_left, shift_right, wide
from sparsewave.runtime.emulator.isa.operands import TYPES, U32, U64, pack_halves
from sparsewave.runtime.emulator.memory.storage import Array


def uniform(name: str, sources: int) -> str:
    """The signature of an instruction whose operands all have one type."""
    return f"{name} <- {' '.join([name] * sources)}"


def comparison(name: str, sources: str, function: Function) -> Definitions:
    return {
        f"v_cmp_{name}": (f"mask <- {sources}", function),
        f"v_cmpx_{name}": (f"exec:mask <- {sources}", function),
    }


def selections(name: str, low: Function, high: Function) -> Definitions:
    """What is built from a type's minimum and maximum."""
    two, three = uniform(name, 2), uniform(name, 3)
    return {
        f"v_min_{name}": (two, low),
        f"v_max_{name}": (two, high),
        f"v_min3_{name}": (three, lambda a, b, c: low(low(a, b), c)),
        f"v_max3_{name}": (three, lambda a, b, c: high(high(a, b), c)),
        f"v_minmax_{name}": (three, lambda a, b, c: high(low(a, b), c)),
        f"v_maxmin_{name}": (three, lambda a, b, c: low(high(a, b), c)),
        f"v_med3_{name}": (three, lambda a, b, c: high(low(a, b), low(high(a, b), c))),
    }


def _low24(value: Array) -> Array:
    return wide(value.astype(f"{value.dtype.kind}4") << 8 >> 8)


def _multiply_add_wide(a: Array, b: Array, c: Array) -> tuple[Any, Any]:
    """The second result is bit 64 of the exact sum."""
    product = a.astype(c.dtype) * b
    total = product + c
    if c.dtype.kind == "u":
        return total, total < c
    return total, np.where((product < 0) == (c < 0), c < 0, total < 0)


def _arithmetic(kind: str) -> Definitions:
    """What comes in a signed and an unsigned form."""
    short, word, long = (f"{kind}{size}" for size in (16, 32, 64))
    two, three, narrow = uniform(word, 2), uniform(word, 3), f"{word}_{kind}24"
    definitions: Definitions = {
        f"v_mul_hi_{word}": (two, bits.multiply_high),
        f"v_mul_{narrow}": (two, lambda a, b: _low24(a) * _low24(b)),
        f"v_mul_hi_{narrow}": (two, lambda a, b: (_low24(a) * _low24(b)) >> 32),
        f"v_mad_{narrow}": (three, lambda a, b, c: _low24(a) * _low24(b) + c),
        f"v_mad_{short}": (uniform(short, 3), lambda a, b, c: a * b + c),
        f"v_mad_legacy_{short}": (uniform(short, 3), lambda a, b, c: a * b + c),
        f"v_mad_{word}_{short}": (
            f"{word} <- {short} {short} {word}",
            lambda a, b, c: wide(a) * b + c,
        ),
        f"v_mad_{long}_{word}": (f"{long} mask <- {word} {word} {long}", _multiply_add_wide),
        f"v_bfe_{word}": (
            f"{word} <- {word} u32 u32",
            lambda a, at, n: bits.extract(a, at, n & 31),
        ),
        f"v_cvt_pk_{short}_{word}": (f"u32 <- {word} {word}", _saturating_pair(short)),
        f"v_cvt_{word}_{short}": (f"{word} <- {short}", same),
    }
    for name in (short, word):
        definitions |= selections(name, np.minimum, np.maximum) | {
            f"v_add_nc_{name}": (uniform(name, 2), np.add),
            f"v_sub_nc_{name}": (uniform(name, 2), np.subtract),
            f"v_subrev_nc_{name}": (uniform(name, 2), lambda a, b: b - a),
        }
    for name in (short, word, long):
        for relation, function in (bits.ORDERINGS | {"ne": np.not_equal}).items():
            definitions |= comparison(f"{relation}_{name}", f"{name} {name}", function)
    return definitions


def _by_truth_table(a: Array, b: Array, c: Array, table: int) -> Array:
    result = np.zeros_like(a)
    for row in range(8):
        if table >> row & 1:
            result = result | (a if row & 4 else ~a) & (b if row & 2 else ~b) & (
                c if row & 1 else ~c
            )
    return result


def _saturating_pair(name: str) -> Function:
    limits = np.iinfo(TYPES[name])
    return lambda *pair: pack_halves(
        *(a.clip(limits.min, limits.max).astype(TYPES[name]) for a in pair)
    )


def _bitwise(size: int) -> Definitions:
    u, i, b, count = f"u{size}", f"i{size}", f"b{size}", f"u{min(size, 32)}"
    return {
        f"v_mov_{b}": (uniform(u, 1), same),
        f"v_not_{b}": (uniform(u, 1), np.invert),
        **{f"v_{op}_{b}": (uniform(u, 2), bits.LOGIC[op]) for op in ("and", "or", "xor", "xnor")},
        f"v_lshlrev_{b}": (f"{u} <- {count} {u}", lambda n, a: shift_left(a, n)),
        f"v_lshrrev_{b}": (f"{u} <- {count} {u}", lambda n, a: shift_right(a, n)),
        f"v_ashrrev_{i}": (f"{i} <- {count} {i}", lambda n, a: shift_right(a, n)),
        f"v_bitop3_{b}": (uniform(u, 3), _by_truth_table),
        f"v_cndmask_{b}": (f"{uniform(u, 2)} mask", lambda a, b, chosen: np.where(chosen, b, a)),
    }


def _concatenated(high: Array, low: Array) -> Any:
    return (high.astype(U64) << 32) | low


def _dot_of_bytes(left: Array, right: Array, addend: Array) -> Array:
    return sum((((left >> at) & 255) * ((right >> at) & 255) for at in range(0, 32, 8)), addend)


def _permute_bytes(high: Array, low: Array, selectors: Array) -> Any:
    """Selectors 0 to 7 pick a byte, 8 to 11 spread a sign, 12 gives zeros and the rest ones."""
    source = _concatenated(high, low)
    result = np.zeros((1, 1), U64)
    for shift in range(0, 32, 8):
        selector = (selectors >> shift) & 0xFF
        sign = (source >> (16 * (selector & 3) + 15)) & 1
        choices = [(source >> 8 * (selector & 7)) & 0xFF, sign * 0xFF, np.uint64(0)]
        byte = np.select([selector < 8, selector < 12, selector == 12], choices, 0xFF)
        result = result | (byte << shift)
    return result


def _count_below(first_lane: int) -> Function:
    def count(mask: Array, base: Array, lane: Array) -> Any:
        below = ((np.uint64(1) << lane) - 1) >> first_lane
        return np.bitwise_count(mask & below.astype(U32)) + base

    return count


_TWO, _THREE = uniform("u32", 2), uniform("u32", 3)
_CARRYING = "u32 mask <- u32 u32"

DEFINITIONS: Definitions = {
    **_arithmetic("u"),
    **_arithmetic("i"),
    **_bitwise(16),
    **_bitwise(32),
    **_bitwise(64),
    "v_add_co_u32": (_CARRYING, lambda a, b: (total := a + b, total.astype(U32, copy=False) < a)),
    "v_sub_co_u32": (_CARRYING, lambda a, b: (a - b, a < b)),
    "v_subrev_co_u32": (_CARRYING, lambda a, b: (b - a, b < a)),
    "v_add_co_ci_u32": (f"{_CARRYING} mask", bits.add_with_carry),
    "v_sub_co_ci_u32": (f"{_CARRYING} mask", bits.subtract_with_borrow),
    "v_subrev_co_ci_u32": (f"{_CARRYING} mask", lambda a, b, c: bits.subtract_with_borrow(b, a, c)),
    "v_mul_lo_u16": (uniform("u16", 2), np.multiply),
    "v_mul_lo_u32": (_TWO, np.multiply),
    "v_add3_u32": (_THREE, lambda a, b, c: a + b + c),
    "v_or3_b32": (_THREE, lambda a, b, c: a | b | c),
    "v_xor3_b32": (_THREE, lambda a, b, c: a ^ b ^ c),
    "v_and_or_b32": (_THREE, lambda a, b, c: (a & b) | c),
    "v_xad_u32": (_THREE, lambda a, b, c: (a ^ b) + c),
    "v_sad_u32": (_THREE, lambda a, b, c: np.abs(wide(a) - b) + c),
    "v_lshl_or_b32": (_THREE, lambda a, n, c: shift_left(a, n) | c),
    "v_lshl_add_u32": (_THREE, lambda a, n, c: shift_left(a, n) + c),
    "v_add_lshl_u32": (_THREE, lambda a, b, n: shift_left(a + b, n)),
    "v_lshl_add_u64": ("u64 <- u64 u32 u64", lambda a, n, c: shift_left(a, n & 7) + c),
    "v_alignbit_b32": (_THREE, lambda a, b, n: _concatenated(a, b) >> (n & 31)),
    "v_alignbyte_b32": (_THREE, lambda a, b, n: _concatenated(a, b) >> 8 * (n & 3)),
    "v_dot4_u32_u8": (_THREE, _dot_of_bytes),
    "v_perm_b32": (_THREE, _permute_bytes),
    "v_bfi_b32": (_THREE, lambda mask, a, b: (mask & a) | (~mask & b)),
    "v_bfm_b32": (_TWO, bits.field_mask),
    "v_bfrev_b32": ("u32 <- u32", bits.reverse),
    "v_bcnt_u32_b32": (_TWO, lambda a, b: np.bitwise_count(a) + b),
    "v_clz_i32_u32": ("i32 <- u32", bits.leading_zeros),
    "v_ctz_i32_b32": ("i32 <- u32", bits.trailing_zeros),
    "v_cls_i32": ("i32 <- i32", bits.leading_sign_bits),
    "v_mbcnt_lo_u32_b32": (f"{_TWO} lane:u32", _count_below(0)),
    "v_mbcnt_hi_u32_b32": (f"{_TWO} lane:u32", _count_below(32)),
}
