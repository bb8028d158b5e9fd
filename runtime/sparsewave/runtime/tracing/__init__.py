"""Traces a Python function into a computation, with no MLIR.

The function runs once, on `Traced` values that record what is done with them.
"""

from sparsewave.runtime.tracing import activations, functions, kinks
from sparsewave.runtime.tracing.errors import TraceError
from sparsewave.runtime.tracing.trace import Trace
from sparsewave.runtime.tracing.traced import Traced
from sparsewave.runtime.tracing.tracer import Tracer

__all__ = ["Trace", "TraceError", "Traced", "Tracer", "activations", "functions", "kinks"]
