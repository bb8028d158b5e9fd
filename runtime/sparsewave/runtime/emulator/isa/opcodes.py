"""Finds an instruction's meaning among the families."""

import functools

from sparsewave.runtime.emulator.code.syntax import Instruction, parse
from sparsewave.runtime.emulator.errors import EmulationError
from sparsewave.runtime.emulator.isa import (
    alu,
    floating,
    integer,
    lanes,
    matrices,
    packed,
    scalar,
    transfers,
)
from sparsewave.runtime.emulator.isa.decoder import Decoder, Mode
from sparsewave.runtime.emulator.waves import Operation

DEFINITIONS = floating.DEFINITIONS | integer.DEFINITIONS | scalar.DEFINITIONS
_BUILDERS = lanes.BUILDERS | matrices.BUILDERS | packed.BUILDERS | transfers.BUILDERS

# These concern timing and caches alone. `code.waits` checks the waits.
_WITHOUT_EFFECT = frozenset(
    {
        *("s_nop", "v_nop", "s_sleep", "s_setprio", "s_clause", "s_delay_alu", "s_wait_alu"),
        *("s_inst_prefetch", "s_set_inst_prefetch_distance", "s_singleuse_vdst"),
        *("s_waitcnt", "s_waitcnt_vscnt", "s_waitcnt_depctr", "s_barrier_signal"),
        *(f"s_wait_{name}cnt" for name in ("load", "store", "ds", "km", "exp", "sample", "bvh")),
        *("s_wait_loadcnt_dscnt", "s_wait_storecnt_dscnt"),
        *("buffer_gl0_inv", "buffer_gl1_inv", "buffer_inv", "buffer_invl2", "buffer_wbl2"),
        *("buffer_wbinvl1", "buffer_wbinvl1_vol", "global_inv", "global_wb", "global_wbinv"),
        *("s_dcache_inv", "s_dcache_wb", "s_gl1_inv"),
    }
)


def _has_no_effect(instruction: Instruction) -> bool:
    if instruction.opcode == "s_sendmsg":
        return instruction.modifiers.get("sendmsg") == "MSG_DEALLOC_VGPRS"
    if instruction.opcode == "s_setreg_b32":  # Where scratch is, the emulator knows by itself.
        return instruction.modifiers.get("hwreg", "").startswith("HW_REG_FLAT_SCR")
    return instruction.opcode in _WITHOUT_EFFECT


@functools.lru_cache(maxsize=1 << 14)
def operation_of(text: str, mode: Mode) -> Operation | None:
    """What an instruction that does not branch does; None if nothing."""
    instruction = parse(text)
    if _has_no_effect(instruction):
        return None
    if instruction.partner:
        return alu.pair(_computation(instruction, mode), _computation(instruction.partner, mode))
    if instruction.opcode not in _BUILDERS:
        return _computation(instruction, mode).operation()
    decoder = Decoder(instruction, mode)
    operation = _BUILDERS[instruction.opcode](decoder)
    decoder.finish()
    return operation


def _computation(instruction: Instruction, mode: Mode) -> alu.AluOperation:
    if instruction.opcode == ".long":
        raise EmulationError("unknown opcode: llvm-objdump cannot decode it, and may be too old")
    if instruction.opcode not in DEFINITIONS:
        raise EmulationError("unknown opcode")
    decoder = Decoder(instruction, mode)
    signature, function = DEFINITIONS[instruction.opcode]
    if instruction.opcode == "v_cndmask_b32" and len(decoder.operands) == 3:
        signature = signature.replace("mask", "vcc:mask")  # In a `v_dual` pair it goes unsaid.
    elif instruction.opcode.startswith("v_cmpx_") and mode.generation == 9:
        signature, function = f"mask {signature}", _twice(function)
    elif instruction.opcode.startswith("v_bitop3_"):
        function = functools.partial(function, table=decoder.number("bitop3"))
    computation = alu.computation(decoder, signature, function)
    decoder.finish()
    return computation


def _twice(function: alu.Function) -> alu.Function:
    return lambda *sources: (function(*sources),) * 2
