"""Verifies a module: MLIR's own rules, then those of the dialect."""

from sparsewave.compiler.dialect.operation import (
    PREFIX,
    SEGMENT_SIZES,
    Operation,
    RegionField,
    declarations,
)
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder.launch import KERNEL_NAME
from sparsewave.compiler.ir.context import located_errors
from sparsewave.compiler.ir.diagnostics import op_error
from sparsewave.compiler.ir.operations import walk


def verify(module: ir.Operation) -> None:
    """Raises a `CompileError` for the first rule that `module` breaks."""
    with located_errors(module.context):
        module.verify()
    verify_dialect(module)


def verify_dialect(module: ir.Operation) -> None:
    """Checks the dialect's own rules, of which MLIR knows nothing."""
    with module.context:
        for op in walk(module, lambda name: name.startswith(PREFIX)):
            if op.name not in declarations():
                raise op_error(op, "is not an operation of the sparsewave dialect")
            _verify_operation(declarations()[op.name](op))


def _verify_operation(operation: Operation) -> None:
    _verify_counts(operation)
    _verify_kernel_name(operation)
    fields = operation.fields.values()
    for field in fields:
        if not isinstance(field, RegionField):
            field.verify(operation)
    operation.verify()
    for field in operation.region_fields:  # A region's signature follows from all the rest.
        field.verify(operation)
    operation.verify_regions()


def _verify_counts(operation: Operation) -> None:
    op = operation.handle
    single = sum(not field.variadic for field in operation.operand_fields)
    is_variadic = single < len(operation.operand_fields)
    regions = len(op.regions) - (operation.has_hidden_region and len(op.regions) > 0)
    for what, expected, found in (
        ("operand", single, min(len(op.operands), single) if is_variadic else len(op.operands)),
        ("result", len(operation.result_fields), len(op.results)),
        ("region", len(operation.region_fields), regions),
        ("successor", 0, len(op.successors)),
    ):
        if found != expected:
            plural = "" if expected == 1 else "s"
            raise operation.error(f"requires {expected} {what}{plural}, but has {found}")
    if operation.has_segments:
        _verify_segments(operation)


def _verify_segments(operation: Operation) -> None:
    attribute = operation.attribute(SEGMENT_SIZES)
    if not isinstance(attribute, ir.DenseI32ArrayAttr):
        raise operation.error(f"requires attribute '{SEGMENT_SIZES}', as array<i32: ...>")
    sizes, fields = list(attribute), operation.operand_fields
    if (
        len(sizes) != len(fields)
        or sum(sizes) != len(operation.handle.operands)
        or any(n < 0 if field.variadic else n != 1 for n, field in zip(sizes, fields, strict=True))
    ):
        names = ", ".join(field.name for field in fields)
        raise operation.error(f"'{SEGMENT_SIZES}' must count the operands of {names}: {attribute}")


def _verify_kernel_name(operation: Operation) -> None:
    name = operation.attribute(KERNEL_NAME)
    if name is None:
        return
    text = name.value_bytes.decode("latin-1") if isinstance(name, ir.StringAttr) else ""
    if not (text and text.isascii() and text.isprintable()):
        raise operation.error(
            f"'{KERNEL_NAME}' must be a non-empty string of printable ASCII, but is {name}"
        )
