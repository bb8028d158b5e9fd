"""Solves Poisson's equation on a square by conjugate gradients, with every vector on the GPU.

SparseWave multiplies, and PyTorch does the vector arithmetic in the same memory. With no GPU it
solves a small problem on the emulator.
"""

import argparse

import scipy.sparse
import torch

from sparsewave import sparse

CHECK_EVERY = 5  # Only a check of the residual makes the host wait for the GPU.


def laplacian(side: int) -> scipy.sparse.sparray:
    line = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    return scipy.sparse.kronsum(line, line, format="csr")


def solve(A: sparse.SparseMatrix, b: torch.Tensor, tolerance: float) -> tuple[torch.Tensor, int]:
    x, residual, direction, product = torch.zeros_like(b), b.clone(), b.clone(), torch.empty_like(b)
    share = sparse.to_device if b.is_cuda else torch.Tensor.numpy  # Neither one copies.
    shared_direction, shared_product = share(direction), share(product)
    squared = residual @ residual
    goal = tolerance**2 * squared
    for iteration in range(1, 10 * len(b)):
        sparse.spmv(A, shared_direction, out=shared_product)
        step = (squared / (direction @ product)).nan_to_num()  # It is 0 / 0 once x is exact.
        x += step * direction
        residual -= step * product
        squared, before = residual @ residual, squared
        if iteration % CHECK_EVERY == 0 and squared <= goal:
            return x, iteration
        direction.mul_((squared / before).nan_to_num()).add_(residual)
    raise SystemExit("conjugate gradients did not converge")


def main(argv: list[str] | None = None) -> None:
    has_gpu = torch.cuda.is_available()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=1000 if has_gpu else 16, help="of the grid")
    side = parser.parse_args(argv).side
    if side < 2:
        parser.error("--side must be at least 2")

    matrix = laplacian(side)
    b = torch.ones(side * side, dtype=torch.float64, device="cuda" if has_gpu else "cpu")
    with sparse.upload(matrix, device="auto" if has_gpu else "emulator") as A:
        x, iterations = solve(A, b, tolerance=1e-8)
        print(f"{A}: {iterations} iterations")
    error = torch.from_numpy(matrix @ x.cpu().numpy()) - b.cpu()
    print(f"relative residual by SciPy: {error.norm() / b.norm().item():.1e}")


if __name__ == "__main__":
    main()
