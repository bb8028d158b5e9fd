"""The scalar unit's integer instructions."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sparsewave.runtime.emulator.isa import bits
from sparsewave.runtime.emulator.isa.alu import Definitions, Function
from sparsewave.runtime.emulator.isa.bits import same, wide
from sparsewave.runtime.emulator.memory.storage import Array

_Entries = Iterator[tuple[str, tuple[str, Function]]]


def _tested(result: str, sources: str, function: Function) -> tuple[str, Function]:
    """An instruction that also sets SCC to whether its result is not zero."""
    return f"{result} scc:u32 <- {sources}", lambda *values: (r := function(*values), r != 0)


def _signed(exact: Array) -> tuple[Array, Any]:
    """A result and whether it overflowed."""
    return exact, exact != exact.astype(np.int32)


def _chooser(first_wins: Function) -> Function:
    return lambda a, b: (np.where(first_wins(a, b), a, b), first_wins(a, b))


def _shift_and_add(count: int) -> Function:
    return lambda a, b: (exact := (wide(a) << count) + b, exact >> 32 != 0)


def _saving_exec(function: Function) -> Function:
    return lambda a, old: (old, new := function(a, old), new != 0)


def _writing_exec(function: Function) -> Function:
    return lambda a, old: (new := function(a, old), new, new != 0)


def _extract(value: Array, field: Array) -> Array:
    return bits.extract(value, field, (field >> 16) & 0x7F)


def _bit(like: Array, number: Array) -> Any:
    return bits.shift_left(np.ones_like(like), number)


def _bitwise(size: int) -> _Entries:
    """What comes in a 32-bit and a 64-bit form."""
    u, i, b = f"u{size}", f"i{size}", f"b{size}"
    exec_ = f"{'exec' if size == 64 else 'exec_lo'}:{u}"
    for name, function in bits.LOGIC.items():
        yield f"s_{name}_{b}", _tested(u, f"{u} {u}", function)
        signature = f"{u} {exec_} scc:u32 <- {u} {exec_}"
        yield f"s_{name}_saveexec_{b}", (signature, _saving_exec(function))
        yield f"s_{name}_wrexec_{b}", (signature, _writing_exec(function))
    definitions: Definitions = {
        f"s_mov_{b}": (f"{u} <- {u}", same),
        f"s_cmov_{b}": (f"{u} <- scc:u32 {u} dst:{u}", np.where),
        f"s_cselect_{b}": (f"{u} <- scc:u32 {u} {u}", np.where),
        f"s_not_{b}": _tested(u, u, np.invert),
        f"s_lshl_{b}": _tested(u, f"{u} u32", bits.shift_left),
        f"s_lshr_{b}": _tested(u, f"{u} u32", bits.shift_right),
        f"s_ashr_{i}": _tested(i, f"{i} u32", bits.shift_right),
        f"s_bfe_{u}": _tested(u, f"{u} u32", _extract),
        f"s_bfe_{i}": _tested(i, f"{i} u32", _extract),
        f"s_bfm_{b}": (
            f"{u} <- u32 u32",
            lambda n, at: bits.field_mask(n.astype(f"u{size // 8}"), at),
        ),
        f"s_brev_{b}": (f"{u} <- {u}", bits.reverse),
        f"s_bcnt1_i32_{b}": _tested("u32", u, np.bitwise_count),
        f"s_bcnt0_i32_{b}": _tested("u32", u, lambda a: np.bitwise_count(~a)),
        f"s_ctz_i32_{b}": (f"i32 <- {u}", bits.trailing_zeros),
        f"s_ff0_i32_{b}": (f"i32 <- {u}", lambda a: bits.trailing_zeros(~a)),
        f"s_clz_i32_{u}": (f"i32 <- {u}", bits.leading_zeros),
        f"s_bitset0_{b}": (f"{u} <- u32 dst:{u}", lambda n, old: old & ~_bit(old, n)),
        f"s_bitset1_{b}": (f"{u} <- u32 dst:{u}", lambda n, old: old | _bit(old, n)),
        f"s_bitcmp0_{b}": (f"scc:u32 <- {u} u32", lambda a, n: a & _bit(a, n) == 0),
        f"s_bitcmp1_{b}": (f"scc:u32 <- {u} u32", lambda a, n: a & _bit(a, n) != 0),
    }
    yield from definitions.items()


def _comparisons() -> _Entries:
    for name, function in (bits.ORDERINGS | {"lg": np.not_equal}).items():
        yield f"s_cmp_{name}_u64", ("scc:u32 <- u64 u64", function)
        for kind in "iu":
            yield f"s_cmp_{name}_{kind}32", (f"scc:u32 <- {kind}32 {kind}32", function)
            yield f"s_cmpk_{name}_{kind}32", (f"scc:u32 <- {kind}32 {kind}16", function)


_CARRYING = "u32 scc:u32 <- u32 u32"
_OVERFLOWING = "i32 scc:u32 <- i32 i32"

DEFINITIONS: Definitions = {
    **dict(_bitwise(32)),
    **dict(_bitwise(64)),
    **dict(_comparisons()),
    "s_add_u32": (_CARRYING, lambda a, b: (total := a + b, total < a)),
    "s_sub_u32": (_CARRYING, lambda a, b: (a - b, a < b)),
    "s_addc_u32": (f"{_CARRYING} scc:u32", bits.add_with_carry),
    "s_subb_u32": (f"{_CARRYING} scc:u32", bits.subtract_with_borrow),
    "s_add_i32": (_OVERFLOWING, lambda a, b: _signed(wide(a) + b)),
    "s_sub_i32": (_OVERFLOWING, lambda a, b: _signed(wide(a) - b)),
    **{f"s_lshl{n}_add_u32": (_CARRYING, _shift_and_add(n)) for n in range(1, 5)},
    "s_add_nc_u64": ("u64 <- u64 u64", np.add),
    "s_sub_nc_u64": ("u64 <- u64 u64", np.subtract),
    "s_mul_u64": ("u64 <- u64 u64", np.multiply),
    "s_mul_i32": ("u32 <- u32 u32", np.multiply),
    "s_mul_hi_u32": ("u32 <- u32 u32", bits.multiply_high),
    "s_mul_hi_i32": ("i32 <- i32 i32", bits.multiply_high),
    "s_min_u32": (_CARRYING, _chooser(np.less)),
    "s_max_u32": (_CARRYING, _chooser(np.greater)),
    "s_min_i32": (_OVERFLOWING, _chooser(np.less)),
    "s_max_i32": (_OVERFLOWING, _chooser(np.greater)),
    "s_abs_i32": _tested("i32", "i32", np.abs),
    "s_absdiff_i32": _tested("i32", "i32 i32", lambda a, b: np.abs(a - b)),
    "s_cls_i32": ("i32 <- i32", bits.leading_sign_bits),
    "s_cls_i32_i64": ("i32 <- i64", bits.leading_sign_bits),
    "s_sext_i32_i8": ("i32 <- i8", same),
    "s_sext_i32_i16": ("i32 <- i16", same),
    "s_movk_i32": ("i32 <- i16", same),
    "s_cmovk_i32": ("i32 <- scc:u32 i16 dst:i32", np.where),
    "s_addk_i32": ("i32 scc:u32 <- i16 dst:i32", lambda k, old: _signed(wide(old) + k)),
    "s_mulk_i32": ("i32 <- i16 dst:i32", np.multiply),
    "s_pack_ll_b32_b16": ("u32 <- u32 u32", lambda a, b: (a & 0xFFFF) | (b << 16)),
    "s_pack_lh_b32_b16": ("u32 <- u32 u32", lambda a, b: (a & 0xFFFF) | (b >> 16 << 16)),
    "s_pack_hl_b32_b16": ("u32 <- u32 u32", lambda a, b: (a >> 16) | (b << 16)),
    "s_pack_hh_b32_b16": ("u32 <- u32 u32", lambda a, b: (a >> 16) | (b >> 16 << 16)),
}
