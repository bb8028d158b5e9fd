"""Solvers and preconditioners that run on the device, under SciPy's names."""

from sparsewave.sparse.linalg.diagonal import jacobi
from sparsewave.sparse.linalg.solvers import bicgstab, cg, gmres

__all__ = ["bicgstab", "cg", "gmres", "jacobi"]
