"""Solves Poisson's equation on a square by CG, with a multigrid V-cycle as its preconditioner.

The coarse matrices are Galerkin products, which the device computes. Every vector stays there too.
"""

import argparse

import numpy as np
import scipy.sparse

from sparsewave import sparse
from sparsewave.sparse import DeviceArray, SparseMatrix
from sparsewave.sparse.linalg import cg, jacobi


def interpolation(side: int) -> scipy.sparse.sparray:
    """Returns the bilinear map to a grid of that side from the one of every second point."""
    line = scipy.sparse.diags_array([0.5, 1.0, 0.5], offsets=[-1, 0, 1], shape=(side, side))
    return scipy.sparse.kron(*[line.tocsc()[:, 1::2]] * 2, format="csr")


class VCycle:
    def __init__(self, A: SparseMatrix, side: int) -> None:
        self.A, self.smoother, self.coarser = A, jacobi(A), None
        if side > 1:  # For a single point, Jacobi is exact.
            self.smoother = 0.8 * self.smoother
            self.P = sparse.upload(interpolation(side), device=A.device)
            self.coarser = VCycle(self.P.T @ A @ self.P, side // 2)

    def __call__(self, b: DeviceArray) -> DeviceArray:
        x = self.smoother @ b
        if self.coarser:
            sparse.spmv(self.P, self.coarser(self.P.T @ self.residual(x, b)), beta=1.0, out=x)
            sparse.spmv(self.smoother, self.residual(x, b), beta=1.0, out=x)
        return x

    def residual(self, x: DeviceArray, b: DeviceArray) -> DeviceArray:
        return sparse.aggregate(
            self.A,
            lambda entry, x, b: entry.value * x[entry.col],
            x,
            b,
            epilogue=lambda product, row, x, b: b[row] - product,
        )


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--levels", type=int, default=4, help="of grids; on a GPU, try 10")
    levels = parser.parse_args(argv).levels
    if not 2 <= levels <= 15:
        parser.error("--levels must be from 2 to 15")

    side = 2**levels - 1
    line = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    matrix, b, steps = scipy.sparse.kronsum(line, line), np.ones(side * side), []
    with sparse.upload(matrix) as A:
        on_device = sparse.to_device(b, device=A.device)
        x, _ = cg(A, on_device, rtol=1e-6, M=VCycle(A, side), callback=steps.append)
        print(f"{A}: {len(steps)} iterations")
    error = np.linalg.norm(matrix @ x.to_numpy() - b) / np.linalg.norm(b)
    print(f"relative residual by SciPy: {error:.1e}")


if __name__ == "__main__":
    main()
