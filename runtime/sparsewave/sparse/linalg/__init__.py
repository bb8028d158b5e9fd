"""Solvers and preconditioners that run on the device, under SciPy's names."""
