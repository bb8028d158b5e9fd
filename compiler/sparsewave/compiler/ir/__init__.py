"""The base of the compiler: MLIR's bindings, errors, passes and the builder."""
