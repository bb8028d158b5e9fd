"""Text to modules and back. Nothing else in the compiler touches the text of IR.

MLIR knows the dialect only in generic form. So custom syntax is translated on the way in and on
the way out, and a map from the translation to the source keeps errors in their places.
"""

from sparsewave.compiler.dialect.operation import declarations
from sparsewave.compiler.dialect.regions import add_implied_yield
from sparsewave.compiler.dialect.syntax import reader, writer
from sparsewave.compiler.dialect.verifier import verify, verify_dialect
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.context import located_errors
from sparsewave.compiler.ir.diagnostics import CompileError
from sparsewave.compiler.ir.operations import find
from sparsewave.compiler.ir.source import SourceText, register, with_source_locations

__all__ = ["parse", "print_module"]


def parse(
    text: str, filename: str = "<string>", *, first_line: int = 1, allow_unregistered: bool = False
) -> ir.Operation:
    """Returns the verified module that `text` spells, in the current context."""
    source = SourceText(text, filename, first_line)
    translated = register(source, *reader.translate(source, allow_unregistered))
    with located_errors(ir.Context.current):
        module = ir.Module.parse(translated).operation
    with_region = [name for name, declared in declarations().items() if declared.region_fields]
    for op in find(module, *with_region):
        if len(op.regions):
            add_implied_yield(op)
    verify_dialect(module)
    return module


def print_module(
    module: ir.Operation, *, generic: bool = False, debug_info: bool = False, verified: bool = False
) -> str:
    """Returns text that `parse` reads back. With `debug_info`, it shows the locations.

    As in MLIR, an invalid module prints in generic form.
    """
    if not (generic or verified):
        try:
            verify(module)
        except CompileError:
            generic = True
    text = module.get_asm(
        print_generic_op_form=generic, enable_debug_info=debug_info, assume_verified=True
    )
    if debug_info:
        text = with_source_locations(text, module.context)
    return writer.translate(text, generic)
