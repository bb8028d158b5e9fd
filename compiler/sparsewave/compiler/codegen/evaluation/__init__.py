"""Generates what one lane computes of a `sparsewave.compute`, whichever traversal runs it."""

from sparsewave.compiler.codegen.evaluation.computation import BoundComputation
from sparsewave.compiler.codegen.evaluation.monoids import State
from sparsewave.compiler.codegen.evaluation.scope import Fetched, Scope, Slot

__all__ = ["BoundComputation", "Fetched", "Scope", "Slot", "State"]
