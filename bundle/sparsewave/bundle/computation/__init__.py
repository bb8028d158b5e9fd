"""Computations as plain data with no MLIR in it, so that one can key a cache or a pack."""

from sparsewave.bundle.computation.computation import Computation, Kind, Monoid, Output
from sparsewave.bundle.computation.expression import Expression

__all__ = ["Computation", "Expression", "Kind", "Monoid", "Output"]
