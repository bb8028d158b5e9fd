"""CG, BiCGSTAB and GMRES. Each leaves its answer in the system's `x`, and returns SciPy's `info`.

The device iterates until its own estimate of the residual is small enough. Only the true residual,
`b - A x`, decides on success, and if that is too large the method restarts from it.
"""

import math
from collections.abc import Callable

from sparsewave.bundle.formats.krylov import Register, SolverStatus
from sparsewave.runtime.algebra.systems import Scalars, SolverRoutine, System

_INNER = SolverRoutine("inner_product", "u v", "", "register: index", "if_zero: f64")
_CG_DIRECTION = SolverRoutine("cg_direction", "z p", sums=False)
_CG_STEP = SolverRoutine("cg_step", "p q x r")
_BICGSTAB_DIRECTION = SolverRoutine("bicgstab_direction", "r v p", sums=False)
_BICGSTAB_HALF_STEP = SolverRoutine("bicgstab_half_step", "y v r x s")
_BICGSTAB_OMEGA = SolverRoutine("bicgstab_omega", "s t")
_BICGSTAB_STEP = SolverRoutine("bicgstab_step", "shadow z s t x r")
_EXTEND = SolverRoutine("gmres_extend", "w v basis", sums=False)
_PROJECT = SolverRoutine("gmres_project", "basis w", "h")
_SUBTRACT = SolverRoutine("gmres_subtract", "basis w", "h")
_ROTATE = SolverRoutine("gmres_rotate", "", "h correction cosines sines triangle goal", sums=False)
_SOLVE = SolverRoutine("gmres_solve", "", "triangle goal", sums=False)

_NAN_BYTE = 0xFF
Watch = Callable[[Scalars], object]


def cg(system: System, tolerance: float, limit: int, watch: Watch) -> int:
    x, r, p, q = system.x, system.r, system.vector(), system.vector()

    def iteration() -> None:
        z = system.preconditioned(r, q)
        if system.is_preconditioned:
            system.run(_INNER, u=r, v=z, register=Register.RHO, if_zero=SolverStatus.RUNNING)
        system.run(_CG_DIRECTION, z=z, p=p)
        system.multiply(p, q)
        system.run(_INNER, u=p, v=q, register=Register.CURVATURE, if_zero=SolverStatus.RUNNING)
        system.run(_CG_STEP, p=p, q=q, x=x, r=r)

    return _recur(system, lambda: system.cleared(p), iteration, tolerance, limit, watch)


def bicgstab(system: System, tolerance: float, limit: int, watch: Watch) -> int:
    x, r, (shadow, p, v, s, t) = system.x, system.r, (system.vector() for _ in range(5))
    spare = system.vector(system.is_preconditioned)

    def start() -> None:
        system.copy(r, shadow)
        system.cleared(p)
        system.cleared(v)

    def iteration() -> None:
        system.run(_BICGSTAB_DIRECTION, r=r, v=v, p=p)
        system.multiply(y := system.preconditioned(p, spare), v)
        breakdown = SolverStatus.STEP_BREAKDOWN
        system.run(_INNER, u=shadow, v=v, register=Register.CURVATURE, if_zero=breakdown)
        system.run(_BICGSTAB_HALF_STEP, y=y, v=v, r=r, x=x, s=s)
        system.multiply(z := system.preconditioned(s, spare), t)
        system.run(_BICGSTAB_OMEGA, s=s, t=t)
        system.run(_BICGSTAB_STEP, shadow=shadow, z=z, s=s, t=t, x=x, r=r)

    return _recur(system, start, iteration, tolerance, limit, watch)


def _recur(
    system: System,
    start: Callable[[], object],
    iteration: Callable[[], None],
    tolerance: float,
    limit: int,
    watch: Watch,
) -> int:
    """Runs CG or BiCGSTAB, whose residual follows a recurrence and so drifts from the true one.

    `start` resets the method's vectors, before the first `iteration` and at each restart.
    """
    done, status, before = 0, SolverStatus.RUNNING, math.inf
    while True:
        norm = system.residual()
        if not math.isfinite(norm) or status == SolverStatus.NOT_FINITE:
            return _not_finite(system, limit)
        if norm <= tolerance:
            return 0
        if status < 0:
            return int(status)
        if done == limit or norm >= before:  # If a restart gains nothing, the type is too narrow.
            return done
        start()
        system.restart(
            {
                Register.LIMIT: limit - done,
                Register.TARGET: min(tolerance, norm / 2) if done else tolerance,
                Register.TINY: system.epsilon**2 * min(norm * norm, 1),
                Register.RHO: norm * norm,
                **dict.fromkeys((Register.PREVIOUS_RHO, Register.ALPHA, Register.OMEGA), 1),
            }
        )
        scalars, before = system.iterate(iteration, watch), norm
        done += int(scalars[Register.ITERATIONS])
        status = SolverStatus(int(scalars[Register.STATUS]))


def gmres(
    system: System,
    tolerance: float,
    limit: int,
    watch: Watch,
    *,
    length: int,
    counts_cycles: bool,
    after_cycle: Callable[[], object],
) -> int:
    """Restarts after `length` iterations. `M` applies on the left, as in SciPy.

    `limit` counts restart cycles if `counts_cycles`, and otherwise iterations.
    Gram-Schmidt is classical, which takes all projections in one launch, and runs twice.
    """
    x, r, v, w, basis = system.x, system.r, system.vector(), system.vector(), system.vector(length)
    h, correction, cosines, sines, goal = (system.scalars(length) for _ in range(5))
    solved = {"triangle": system.scalars(length * length), "goal": goal}
    system.reserve_reductions(length)

    def iteration() -> None:
        system.run(_EXTEND, w=w, v=v, basis=basis)
        system.multiply(v, r if system.is_preconditioned else w)
        system.preconditioned(r, w)
        for projections in (h, correction):
            system.run(_PROJECT, basis=basis, w=w, h=projections)
            system.run(_SUBTRACT, basis=basis, w=w, h=projections)
        system.run(_ROTATE, h=h, correction=correction, cosines=cosines, sines=sines, **solved)

    # The device sees the preconditioned residual, so its target adapts to what the true one does.
    scale, safety, done = system.norm(system.preconditioned(system.b, w)), 1.0, 0
    target, norm = scale * min(1, tolerance / system.norm(system.b)), system.residual()
    while math.isfinite(norm) and norm > tolerance and done < limit:
        if system.preconditioned(r, w) is r:
            system.copy(r, w)
        system.restart(
            {
                **dict.fromkeys((Register.RHO, Register.CURVATURE), system.norm(w)),
                Register.LIMIT: length if counts_cycles else min(length, limit - done),
                Register.TARGET: target,
                Register.TINY: system.epsilon,
            }
        )
        scalars = system.iterate(iteration, watch)
        status, count = scalars[Register.STATUS], int(scalars[Register.ITERATIONS])
        system.restart({Register.ITERATIONS: count - 1})
        system.run(_SOLVE, **solved)
        system.run(_SUBTRACT, basis=basis, w=x, h=goal)
        before, norm, done = norm, system.residual(), done + (1 if counts_cycles else count)
        after_cycle()
        if status == SolverStatus.INVARIANT and norm >= before:
            break
        stopped_early = status == SolverStatus.AT_TARGET
        safety = max(system.epsilon, safety / 4) if stopped_early else min(1, 1.5 * safety)
        target = scalars[Register.NORM] * min(safety, tolerance / (norm or 1))
    if not math.isfinite(norm):
        return _not_finite(system, limit)
    return 0 if norm <= tolerance else limit


def _not_finite(system: System, limit: int) -> int:
    """Ends at once with what SciPy's solvers give after all their iterations."""
    system.cleared(system.x, _NAN_BYTE)
    return limit
