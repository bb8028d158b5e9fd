"""Compiles SpMV for two chips, and prints the registers that it takes."""

from sparsewave.bundle.chips import Target
from sparsewave.bundle.request import Operand, Request
from sparsewave.compiler import compile_request

OPERANDS = (
    *(Operand(name, "i32") for name in ("offsets", "columns")),
    *(Operand(name, "f32") for name in ("values", "x", "y")),
)

for chip in ("gfx1101", "gfx942"):
    [kernel] = compile_request(Request("spmv", OPERANDS, Target.of(chip))).kernels
    print(f"{chip}: {kernel.symbol} takes {kernel.resources.registers} vector registers")
