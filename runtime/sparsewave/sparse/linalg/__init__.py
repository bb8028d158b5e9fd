"""Solvers and preconditioners that run on the device, under SciPy's names."""

from sparsewave.sparse.linalg.diagonal import jacobi
from sparsewave.sparse.linalg.solvers import bicgstab, cg, gmres
from sparsewave.sparse.linalg.triangular import ilu0, spsolve_triangular

__all__ = ["bicgstab", "cg", "gmres", "ilu0", "jacobi", "spsolve_triangular"]
