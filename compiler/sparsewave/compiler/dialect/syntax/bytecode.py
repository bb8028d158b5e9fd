"""MLIR bytecode. It is read by way of text, so that it meets every check that text does."""

import io

from sparsewave.compiler.dialect.syntax import writer
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.context import located_errors, new_context
from sparsewave.compiler.ir.source import with_source_locations

MAGIC = b"ML\xefR"


def assemble(module: ir.Operation) -> bytes:
    """Returns the bytecode of a verified module, with its locations in the source."""
    # MLIR 19's bindings cannot set a location, so they are changed in the text.
    text = with_source_locations(_generic_text(module), module.context)
    bytecode = io.BytesIO()
    with new_context() as context, located_errors(context):
        ir.Module.parse(text).operation.write_bytecode(bytecode)
    return bytecode.getvalue()


def disassemble(bytecode: bytes) -> str:
    """Returns text that `parse` reads as the same module. Damaged bytecode can crash MLIR."""
    with new_context() as context:
        with located_errors(context):
            module = ir.Module.parse(bytecode).operation
        return writer.translate(_generic_text(module), generic=True)


def _generic_text(module: ir.Operation) -> str:
    text: bytes = module.get_asm(
        binary=True, print_generic_op_form=True, enable_debug_info=True, assume_verified=True
    )
    return text.decode(errors="surrogateescape")
