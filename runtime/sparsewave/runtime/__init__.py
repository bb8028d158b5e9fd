"""Devices, arrays on them, validated matrices, plans and launches. Never imports MLIR."""

__all__: list[str] = []
