"""Solves Poisson's equation on a square by conjugate gradients, with every vector on the device."""

import argparse

import numpy as np
import scipy.sparse

from sparsewave import sparse
from sparsewave.sparse.linalg import cg


def laplacian(side: int) -> scipy.sparse.sparray:
    line = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    return scipy.sparse.kronsum(line, line, format="csr")


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=16, help="of the grid; on a GPU, try 1000")
    side = parser.parse_args(argv).side
    if side < 2:
        parser.error("--side must be at least 2")

    matrix, b = laplacian(side), np.ones(side * side)
    with sparse.upload(matrix) as A:
        x, info = cg(A, b, rtol=1e-8)
        print(f"{A}: {'no convergence' if info else 'converged'}")
    print(f"relative residual by SciPy: {np.linalg.norm(matrix @ x - b) / np.linalg.norm(b):.1e}")


if __name__ == "__main__":
    main()
