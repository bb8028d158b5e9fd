"""SparseWave's compiler. Importing it loads no MLIR: that happens in worker processes."""

from sparsewave.bundle.kernel import Program
from sparsewave.bundle.request import Request
from sparsewave.compiler import workers
from sparsewave.compiler.ir.diagnostics import CompileError

__all__ = ["CompileError", "compile_request"]


def compile_request(request: Request, *, assembly: bool = False) -> Program:
    """Returns the kernels that carry out `request`, compiled in a worker process.

    They assume device-local memory, and outputs that overlap no other operand. Only `sddmm` and
    `csr_rowwise_map` may write over their values. Calls from several threads run in parallel.

    Args:
        request: One operation of the dialect, with its operands' types and its target.
        assembly: Whether each kernel also comes as text.

    Raises:
        CompileError: The request is not valid, or MLIR or LLVM crashed on it.

    Example:
        code = compile_request(request).kernels[0].code
    """
    function = "sparsewave.compiler.pipelines.compilation:compile_request"
    program: Program = workers.call(function, request, assembly=assembly)
    return program
