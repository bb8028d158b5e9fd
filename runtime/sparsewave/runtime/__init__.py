"""Devices, arrays on them, validated matrices, plans and launches. Never imports MLIR."""

from sparsewave.runtime.bundle import Bundle

__all__ = ["Bundle"]
