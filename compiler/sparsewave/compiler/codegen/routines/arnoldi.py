"""The kernels of GMRES. In iteration j, `basis` holds the orthonormal vectors 0 to j, in turn."""

import math

from sparsewave.bundle.formats.krylov import Register, SolverStatus
from sparsewave.compiler.codegen.primitives.groups import Grid
from sparsewave.compiler.codegen.primitives.numbers import Complex, Numbers, square_root
from sparsewave.compiler.codegen.primitives.sweeps import Registers, sweeping
from sparsewave.compiler.codegen.routines.routine import routine
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import for_loop, loop, select_all, when
from sparsewave.compiler.ir.builder.values import Value, constant, select


@routine
def gmres_extend(grid: Grid, state: Registers, w: Numbers, v: Numbers, basis: Numbers) -> None:
    """v = basis[j] = w / curvature, where that register holds the norm of w."""
    with grid.threads(w.size()) as at, when(state.is_running()):
        unit = w[at] / Complex(state[Register.CURVATURE].real)
        v[at] = basis[state.iterations() * w.size() + at] = unit


@routine
def gmres_project(
    grid: Grid,
    state: Registers,
    partials: Array,
    arrivals: Array,
    basis: Numbers,
    w: Numbers,
    h: Numbers,
) -> None:
    """h[i] = <basis[i], w>."""
    with sweeping(grid, state, partials, arrivals, h.size()) as sweep:
        i, size = sweep.reduction, w.size()

        def term(at: Value) -> Complex:
            return basis[i * size + at].conjugate() * w[at]

        with when(i <= state.iterations()), sweep.totals(size, w.zero(), term) as total:
            h[i] = total


@routine
def gmres_subtract(
    grid: Grid,
    state: Registers,
    partials: Array,
    arrivals: Array,
    basis: Numbers,
    h: Numbers,
    w: Numbers,
) -> None:
    """w -= the sum of h[i] basis[i]. The curvature becomes the norm of what is left."""
    with sweeping(grid, state, partials, arrivals) as sweep:
        count = state.iterations() + 1

        def term(at: Value) -> Value:
            @for_loop(0, count, initial=w[at])
            def rest(i: Value, so_far: Complex) -> Complex:
                return so_far - h[i] * basis[i * w.size() + at]

            w[at] = rest
            return rest.square()

        with sweep.totals(w.size(), w.zero().real, term) as squares:
            state[Register.CURVATURE] = Complex(square_root(squares))


@routine
def gmres_rotate(
    grid: Grid,
    state: Registers,
    h: Numbers,
    correction: Numbers,
    cosines: Numbers,
    sines: Numbers,
    triangle: Numbers,
    goal: Numbers,
) -> None:
    """Turns the Hessenberg column `h + correction` into column j of an upper triangle.

    Givens rotations do that, and also turn the right-hand side into `goal`. Its last element, rho,
    is the preconditioned residual.
    """
    with grid.threads(constant(1)), when(state.is_running()):
        j, below = state.iterations(), state[Register.CURVATURE].real

        @for_loop(0, j, initial=(h[0] + correction[0], below.like(0)))
        def rotated(i: Value, carried: tuple[Complex, Value]) -> tuple[Complex, Value]:
            (upper, squares), lower = carried, h[i + 1] + correction[i + 1]
            cosine, sine = cosines[i], sines[i]
            triangle[j * h.size() + i] = element = cosine.conjugate() * upper + sine * lower
            return cosine * lower - sine * upper, squares + element.square()

        last, squares = rotated
        length = square_root(last.square() + below * below)
        is_invariant = below <= state[Register.TINY].real * square_root(squares + length * length)
        divisor, rho = Complex(select(length == 0, length.like(1), length)), state[Register.RHO]
        cosines[j], sines[j] = (cosine := last / divisor), (sine := Complex(below) / divisor)
        triangle[j * h.size() + j], goal[j] = Complex(length), cosine.conjugate() * rho
        state[Register.RHO] = rho = -sine * rho
        state.end_iteration(rho.magnitude())
        state.halt_if((is_invariant & (length < math.inf), SolverStatus.INVARIANT))


@routine
def gmres_solve(grid: Grid, state: Registers, triangle: Numbers, goal: Numbers) -> None:
    """goal = -y, where triangle y = goal. An unknown whose pivot is zero becomes zero."""
    with grid.threads(constant(1)):
        last = state.iterations()
        with loop(0, last + 1) as step:
            j = last - step
            pivot = triangle[j * goal.size() + j].real
            y = select_all(pivot == 0, goal.zero(), goal[j] / Complex(pivot))
            goal[j] = -y
            with loop(0, j) as i:
                goal[i] -= y * triangle[j * goal.size() + i]
