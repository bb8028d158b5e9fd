"""Parses one instruction in LLVM's AMDGPU syntax, and gives it its RDNA 3 name."""

import enum
import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from sparsewave.runtime.emulator.waves import EXEC, FLAT_SCRATCH, M0, SCC, TTMP, VCC


class OperandKind(enum.Enum):
    VECTOR = enum.auto()
    ACCUMULATOR = enum.auto()
    SCALAR = enum.auto()
    CONSTANT = enum.auto()
    NOTHING = enum.auto()
    """`null` or `off`: reads as zero, and swallows writes."""
    APERTURE = enum.auto()


@dataclass(frozen=True)
class RegisterField:
    """Some of a register's bits."""

    shift: int
    width: int


HALVES = (RegisterField(0, 16), RegisterField(16, 16))


@dataclass(frozen=True)
class InstructionOperand:
    kind: OperandKind
    index: int = 0
    count: int = 1
    value: int | float = 0
    field: RegisterField | None = None
    negate: bool = False
    absolute: bool = False
    sign_extend: bool = False


@dataclass(frozen=True)
class Instruction:
    opcode: str
    operands: tuple[InstructionOperand, ...]
    modifiers: Mapping[str, str]
    """Whatever is no operand: `offset:4`, `vmcnt(0)`, or `glc`, whose value is empty."""
    partner: "Instruction | None" = None
    """The second half of a `v_dual` pair."""


NAMED_OPERANDS = {
    **{
        name + suffix: InstructionOperand(OperandKind.SCALAR, index + offset, count)
        for name, index in (("vcc", VCC), ("exec", EXEC), ("flat_scratch", FLAT_SCRATCH))
        for suffix, offset, count in (("", 0, 2), ("_lo", 0, 1), ("_hi", 1, 1))
    },
    "m0": InstructionOperand(OperandKind.SCALAR, M0),
    "scc": InstructionOperand(OperandKind.SCALAR, SCC),
    "src_scc": InstructionOperand(OperandKind.SCALAR, SCC),
    "null": InstructionOperand(OperandKind.NOTHING),
    "off": InstructionOperand(OperandKind.NOTHING),
    "src_shared_base": InstructionOperand(OperandKind.APERTURE, 0),
    "src_private_base": InstructionOperand(OperandKind.APERTURE, 1),
}

_TOKEN = re.compile(r"(?:[^\s,\[(]|\[[^\]]*\]|\((?:[^()]|\([^()]*\))*\))+")
_REGISTER = re.compile(r"(v|a|s|ttmp)(?:(\d+)|\[(\d+):(\d+)\])(?:\.([lh]))?")
_INTEGER = re.compile(r"-?(?:0x[0-9a-fA-F]+|\d+)")
_FLOAT = re.compile(r"-?\d+\.\d+")
_MODIFIER = re.compile(r"(\w+)(?::(.*)|\((.*)\))?")
_FILES = {
    "v": OperandKind.VECTOR,
    "a": OperandKind.ACCUMULATOR,
    "s": OperandKind.SCALAR,
    "ttmp": OperandKind.SCALAR,
}
_WRAPPERS = (
    (re.compile(r"-(.+)|neg\((.+)\)"), {"negate": True}),
    (re.compile(r"\|(.+)\||abs\((.+)\)"), {"absolute": True}),
    (re.compile(r"sext\((.+)\)"), {"sign_extend": True}),
)

_SIGNS = {"u": "u", "s": "i", "": "b"}
# Each generation renamed instructions without changing them. Applied in order.
_RENAMINGS = (
    (r"_(e32|e64|e64_dpp|dpp|sdwa)$", ""),
    (r"^v_dual_", "v_"),
    (r"_dword$", "_b32"),
    (r"_dwordx(\d+)$", lambda match: f"_b{32 * int(match[1])}"),
    (r"_load_([us]?)(byte|short)_d16(_hi)?$", r"_load_d16\3_\1\2"),
    (r"_store_(byte|short)_d16_hi$", r"_store_d16_hi_\1"),
    (r"_([us]?)(byte|short)$", lambda m: f"_{_SIGNS[m[1]]}{8 if m[2] == 'byte' else 16}"),
    (r"^ds_read", "ds_load"),
    (r"^ds_write", "ds_store"),
    (r"^ds_wrxchg", "ds_storexchg"),
    (r"^(ds_load|ds_store)2(st64)?", lambda m: f"{m[1]}_2addr{'_stride64' if m[2] else ''}"),
    (r"_atomic_f(min|max|cmpswap)(_x2)?$", lambda m: f"_atomic_{m[1]}_f{64 if m[2] else 32}"),
    (r"_atomic_(s|u)(min|max)(_x2)?$", lambda m: f"_atomic_{m[2]}_{_SIGNS[m[1]]}{_bits(m[3])}"),
    (r"_atomic_(add|sub|inc|dec)(_x2)?$", lambda m: f"_atomic_{m[1]}_u{_bits(m[2])}"),
    (r"_atomic_(and|or|xor|swap|cmpswap)(_x2)?$", lambda m: f"_atomic_{m[1]}_b{_bits(m[2])}"),
    (r"_(and|or)n([12])_", lambda match: f"_{match[1]}_not{int(match[2]) - 1}_"),
    (r"^s_(add|sub)_co_([iu]32)$", r"s_\1_\2"),
    (r"^s_add_co_ci_u32$", "s_addc_u32"),
    (r"^s_sub_co_ci_u32$", "s_subb_u32"),
    (r"^s_addk_co_i32$", "s_addk_i32"),
    (r"^v_(add|sub|subrev)_([iu](16|32))$", r"v_\1_nc_\2"),
    (r"^v_addc_co_u32$", "v_add_co_ci_u32"),
    (r"^v_subb(rev)?_co_u32$", r"v_sub\1_co_ci_u32"),
    (r"^v_mad_co_", "v_mad_"),
    (r"^s_ff1_i32", "s_ctz_i32"),
    (r"^s_flbit_i32_b(32|64)$", r"s_clz_i32_u\1"),
    (r"^s_flbit_i32", "s_cls_i32"),
    (r"^v_ffbh_u32$", "v_clz_i32_u32"),
    (r"^v_ffbh_i32$", "v_cls_i32"),
    (r"^v_ffbl_b32$", "v_ctz_i32_b32"),
    (r"^v_cvt_pkrtz_", "v_cvt_pk_rtz_"),
    (r"^v_cvt_flr_", "v_cvt_floor_"),
    (r"^v_accvgpr_(read|write|mov)_b32$", "v_mov_b32"),
    (r"_num_", "_"),
)


def _bits(doubled: str | None) -> int:
    return 64 if doubled else 32


@functools.cache
def _canonical(mnemonic: str) -> str:
    for pattern, replacement in _RENAMINGS:
        mnemonic = re.sub(pattern, replacement, mnemonic)
    return mnemonic


@functools.lru_cache(maxsize=1 << 15)
def parse(text: str) -> Instruction:
    text, _, second = text.partition("::")
    mnemonic, *tokens = _TOKEN.findall(text)
    operands, modifiers = [], {}
    for token in tokens:
        if operand := _operand(token):
            operands.append(operand)
        elif match := _MODIFIER.fullmatch(token):
            modifiers[match[1]] = match[2] or match[3] or ""
        else:
            modifiers[token] = ""
    partner = parse(second) if second else None
    return Instruction(_canonical(mnemonic), tuple(operands), modifiers, partner)


@functools.lru_cache(maxsize=1 << 12)
def _operand(token: str) -> InstructionOperand | None:
    if token in NAMED_OPERANDS:
        return NAMED_OPERANDS[token]
    if match := _REGISTER.fullmatch(token):
        file, only, first, last, half = match.groups()
        index, count = int(only or first), int(only or last) - int(only or first) + 1
        field = HALVES[half == "h"] if half else None
        return InstructionOperand(
            _FILES[file], index + (TTMP if file == "ttmp" else 0), count, field=field
        )
    if _INTEGER.fullmatch(token):
        return InstructionOperand(OperandKind.CONSTANT, value=int(token, 0))
    if _FLOAT.fullmatch(token):
        return InstructionOperand(OperandKind.CONSTANT, value=float(token))
    for pattern, change in _WRAPPERS:
        if (match := pattern.fullmatch(token)) and (inner := _operand(match[1] or match[2])):
            return replace(inner, **change)  # type: ignore[arg-type]
    return None
