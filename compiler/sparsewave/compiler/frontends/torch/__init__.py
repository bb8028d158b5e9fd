"""Imports torch-mlir's raw output. Torch's dialect is not registered, so it is in generic form."""
