"""Keeps loops from a shape that LLVM 24's register coalescer miscompiles."""

from sparsewave.compiler.backends.llvm import builder as llvm
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.values import Value
from sparsewave.compiler.ir.operations import before, find, producer


def hide_carried_conditions(module: ir.Operation) -> None:
    """Makes a loop's carried condition opaque, if the loop also carries 64-bit numbers.

    A loop that loads ahead tests one condition twice: to load, and to go on. LLVM merges the two
    tests, which leaves the loaded values undefined on the way out. If those are the halves of one
    128-bit load, the coalescer can then take the upper half for undefined in every trip.
    """
    wide, word = (types.named("f64"), types.integer(64)), types.integer(32)
    for op in find(module, "scf.condition"):
        condition, *carried = op.operands
        if producer(condition) is None and any(value.type in wide for value in carried):
            with before(op):
                [hidden] = llvm.assembly(
                    "", "=v,0", [Value(condition).to(word, signed=False)], [word]
                )
                op.operands[0] = (hidden != 0).handle
