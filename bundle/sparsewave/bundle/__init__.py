"""What the compiler hands to a runtime. Imports neither of them, and no MLIR."""
