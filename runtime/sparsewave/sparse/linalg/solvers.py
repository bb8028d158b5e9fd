"""The iterative solvers, with SciPy's signatures and results."""

import numbers
from collections.abc import Callable
from functools import partial
from typing import Any

from sparsewave.bundle.errors import InputError
from sparsewave.bundle.formats.krylov import Register
from sparsewave.runtime.algebra import krylov
from sparsewave.runtime.algebra.systems import Scalars
from sparsewave.runtime.calls.operands import real_number
from sparsewave.sparse.linalg.problem import SolverProblem
from sparsewave.sparse.matrix import SparseMatrix

Callback = Callable[[Any], object]


def cg(
    A: SparseMatrix,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callback | None = None,
) -> tuple[Any, int]:
    """Solves `A x = b` by conjugate gradients, for a Hermitian, positive definite A.

    Returns x, on the host or the device as `b` is, and `info`. That is 0 only if
    `norm(b - A @ x) <= max(rtol * norm(b), atol)`, and otherwise the iterations that were taken.

    `x0` is the first guess, or "Mb" for `M @ b`. `maxiter` is ten times the rows by default. `M`
    approximates the inverse of A: it is a preconditioner, a sparse matrix, or a function of a
    device array. `callback(x)` is called after each iteration.

        x, info = cg(A, b, rtol=1e-8, M=jacobi(A))
    """
    return _by_recurrence(krylov.cg, SolverProblem(A, b, x0, M, callback), rtol, atol, maxiter)


def bicgstab(
    A: SparseMatrix,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callback | None = None,
) -> tuple[Any, int]:
    """Solves `A x = b` by the stabilised biconjugate gradient method, for any square A.

    The arguments and results are as in `cg`, but `info` is -10 or -11 after a breakdown.

        x, info = bicgstab(A, b, M=jacobi(A))
    """
    return _by_recurrence(
        krylov.bicgstab, SolverProblem(A, b, x0, M, callback), rtol, atol, maxiter
    )


def gmres(
    A: SparseMatrix,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    restart: int | None = None,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callback | None = None,
    callback_type: str | None = None,
) -> tuple[Any, int]:
    """Solves `A x = b` by the generalised minimal residual method, for any square A.

    It restarts after `restart` iterations, by default 20, and `maxiter` counts such cycles. With
    `callback_type="x"`, `callback` gets x after each cycle. With "pr_norm" it gets the relative,
    preconditioned residual after each iteration. "legacy", the default, is the same, but makes
    `maxiter` count iterations. The rest is as in `cg`.

        x, info = gmres(A, b, restart=50, M=jacobi(A))
    """
    if callback_type not in (None, "x", "pr_norm", "legacy"):
        raise InputError(f'callback_type must be "x", "pr_norm" or "legacy", not {callback_type!r}')
    problem = SolverProblem(A, b, x0, M, callback)
    length = min(_count("restart", restart, 20), problem.size)
    limit, tolerance = _count("maxiter", maxiter, 10 * problem.size), _tolerance(rtol, atol)

    def watch(scalars: Scalars) -> None:
        if callback and callback_type != "x":
            callback(scalars[Register.NORM] / problem.norm_of_b)

    method = partial(
        krylov.gmres,
        limit=limit,
        watch=watch,
        length=length,
        counts_cycles=callback is None or callback_type in ("x", "pr_norm"),
        after_cycle=problem.report if callback_type == "x" else lambda: None,
    )
    return problem.solve(method, tolerance)


def _by_recurrence(
    method: Callable[..., int],
    problem: SolverProblem,
    rtol: float,
    atol: float,
    maxiter: int | None,
) -> tuple[Any, int]:
    limit = _count("maxiter", maxiter, 10 * problem.size)
    method = partial(method, limit=limit, watch=lambda _: problem.report())
    return problem.solve(method, _tolerance(rtol, atol))


def _tolerance(rtol: float, atol: float) -> Callable[[float], float]:
    """Returns the largest residual that is a success, as a function of the norm of b."""
    for name, value in (("rtol", rtol), ("atol", atol)):
        if not real_number(name, value) >= 0:
            raise InputError(f"{name} must be 0 or more, not {value}")
    return lambda norm: max(float(atol), float(rtol) * norm)


def _count(name: str, given: object, default: int) -> int:
    if given is None:
        return default
    if not isinstance(given, numbers.Integral) or int(given) < 1:
        raise InputError(f"{name} must be a positive integer, not {given!r}")
    return min(int(given), 2**53)
