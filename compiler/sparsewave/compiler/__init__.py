"""SparseWave's compiler."""

from sparsewave.compiler.ir.diagnostics import CompileError
from sparsewave.compiler.pipelines.compilation import compile_request

__all__ = ["CompileError", "compile_request"]
