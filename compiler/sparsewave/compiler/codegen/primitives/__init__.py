"""The parallel primitives that kernels are made of: cooperative groups, scans and searches."""
