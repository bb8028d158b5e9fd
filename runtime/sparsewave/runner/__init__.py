"""Runs a lowered MLIR host program, and serves its GPU calls from a device."""

from sparsewave.runner.program import ENTRY_RESULTS, ExecutionSettings, run_program

__all__ = ["ENTRY_RESULTS", "ExecutionSettings", "run_program"]
