"""Errors that point into the source."""

from sparsewave.bundle.errors import SparseWaveError
from sparsewave.compiler.ir.bindings import ir


class CompileError(SparseWaveError):
    """The input cannot be compiled."""

    def __init__(self, message: str, location: ir.Location | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.location = location


def op_error(op: ir.Operation, message: str) -> CompileError:
    return CompileError(f"'{op.operation.name}' op {message}", op.location)
