"""Compiles and runs a kernel that is written in upstream MLIR."""

import os
import subprocess
import tempfile

from sparsewave.bundle.elements import element_of
from sparsewave.bundle.request import Operand, Request
from sparsewave.compiler.dialect.syntax import parse
from sparsewave.compiler.ir.context import new_context
from sparsewave.compiler.pipelines.compilation import compile_function
from sparsewave.runtime.emulator import needs_assembly
from tests.support.launch import launch


def _source(body, elements, blocks, threads):
    """`body` sees a flat, unaliased memref for each name in `elements`, and its own number %i.

    `!x` is the type of `%x`.
    """
    aliases = "".join(f"!{name} = memref<?x{element}>\n" for name, element in elements.items())
    parameters = ", ".join(f"%{name}: !{name} {{llvm.noalias}}" for name in elements)
    return f"""{aliases}
    func.func @f({parameters}) {{
      %one = arith.constant 1 : index
      %blocks = arith.constant {blocks} : index
      %threads = arith.constant {threads} : index
      gpu.launch blocks(%bx, %by, %bz) in (%gx = %blocks, %gy = %one, %gz = %one)
                 threads(%tx, %ty, %tz) in (%sx = %threads, %sy = %one, %sz = %one) {{
        %i = gpu.global_id x
        {body}
        gpu.terminator
      }}
      return
    }}"""


def compile_body(body, elements, target, blocks=1, threads=64, options=None, assembly=False):
    with new_context():
        module = parse(_source(body, elements, blocks, threads))
        return compile_function(
            module, "f", list(elements), target, options or {}, assembly=assembly
        )


def machine_code(body, elements, target, threads=64, options=None):
    """PTX, or AMD's assembly."""
    (kernel,) = compile_body(body, elements, target, 1024, threads, options, assembly=True).kernels
    return kernel.assembly


def assemble(ptx):
    """Has NVIDIA's assembler check the PTX."""
    with tempfile.NamedTemporaryFile("w", suffix=".ptx") as source:
        print(ptx, file=source, flush=True)
        subprocess.run(["ptxas", "-arch=sm_90", source.name, "-o", os.devnull], check=True)


def run_body(body, target, blocks=1, threads=64, options=None, device=None, **arrays):
    """Runs `body` on the arrays, in place."""
    elements = {name: element_of(array.dtype) for name, array in arrays.items()}
    assembly = device is None and needs_assembly(target.chip.name)
    program = compile_body(body, elements, target, blocks, threads, options, assembly)
    operands = tuple(Operand(name, element) for name, element in elements.items())
    return launch(Request("f", operands, target), device, program, **arrays)
