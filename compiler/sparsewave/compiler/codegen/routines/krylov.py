"""The vector work of CG and BiCGSTAB, and the sums that every solver takes."""

from sparsewave.bundle.formats.krylov import Register, SolverStatus
from sparsewave.compiler.codegen.primitives.groups import Grid
from sparsewave.compiler.codegen.primitives.numbers import Complex, Numbers, square_root
from sparsewave.compiler.codegen.primitives.sweeps import Registers, sweeping
from sparsewave.compiler.codegen.routines.routine import routine
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import when
from sparsewave.compiler.ir.builder.values import Value


@routine
def measure(grid: Grid, state: Registers, partials: Array, arrivals: Array, v: Numbers) -> None:
    """Stores the 2-norm of v, and the sum of its elements' magnitudes."""

    def term(at: Value) -> tuple[Value, Value]:
        return (element := v[at]).square(), element.magnitude()

    with sweeping(grid, state, partials, arrivals) as sweep:
        with sweep.totals(v.size(), (zero := v.zero().real, zero), term) as (squares, magnitude):
            state[Register.NORM] = Complex(square_root(squares))
            state[Register.MAGNITUDE] = Complex(magnitude)


@routine
def subtract_product(
    grid: Grid, state: Registers, b: Numbers, product: Numbers, r: Numbers
) -> None:
    """r = b - product."""
    with grid.threads(r.size()) as at, when(state.is_running()):
        r[at] = b[at] - product[at]


@routine
def inner_product(
    grid: Grid,
    state: Registers,
    partials: Array,
    arrivals: Array,
    u: Numbers,
    v: Numbers,
    register: Value,
    if_zero: Value,
) -> None:
    """Stores <u, v> in that register. If it is zero, the status becomes `if_zero`."""
    with sweeping(grid, state, partials, arrivals) as sweep:
        with sweep.totals(u.size(), u.zero(), lambda at: u[at].conjugate() * v[at]) as total:
            state[register] = total
            state.halt_if((total.magnitude() == 0, if_zero))


@routine
def cg_direction(grid: Grid, state: Registers, z: Numbers, p: Numbers) -> None:
    """p = z + beta p."""
    with grid.threads(p.size()) as at, when(state.is_running()):
        p[at] = z[at] + state[Register.RHO] / state[Register.PREVIOUS_RHO] * p[at]


@routine
def cg_step(
    grid: Grid,
    state: Registers,
    partials: Array,
    arrivals: Array,
    p: Numbers,
    q: Numbers,
    x: Numbers,
    r: Numbers,
) -> None:
    """x += alpha p and r -= alpha q. Rho becomes <r, r>, which a preconditioner replaces."""
    with sweeping(grid, state, partials, arrivals) as sweep:
        alpha = (rho := state[Register.RHO]) / state[Register.CURVATURE]

        def term(at: Value) -> Value:
            x[at], r[at] = x[at] + alpha * p[at], (residual := r[at] - alpha * q[at])
            return residual.square()

        with sweep.totals(x.size(), x.zero().real, term) as squares:
            state[Register.PREVIOUS_RHO], state[Register.RHO] = rho, Complex(squares)
            state.end_iteration(square_root(squares))


@routine
def bicgstab_direction(grid: Grid, state: Registers, r: Numbers, v: Numbers, p: Numbers) -> None:
    """p = r + beta (p - omega v)."""
    with grid.threads(p.size()) as at, when(state.is_running()):
        omega = state[Register.OMEGA]
        beta = state[Register.RHO] / state[Register.PREVIOUS_RHO] * (state[Register.ALPHA] / omega)
        p[at] = r[at] + beta * (p[at] - omega * v[at])


@routine
def bicgstab_half_step(
    grid: Grid,
    state: Registers,
    partials: Array,
    arrivals: Array,
    y: Numbers,
    v: Numbers,
    r: Numbers,
    x: Numbers,
    s: Numbers,
) -> None:
    """x += alpha y and s = r - alpha v, for y = M p. If s is small enough, the iteration ends."""
    with sweeping(grid, state, partials, arrivals) as sweep:
        alpha = state[Register.RHO] / state[Register.CURVATURE]

        def term(at: Value) -> Value:
            x[at], s[at] = x[at] + alpha * y[at], (residual := r[at] - alpha * v[at])
            return residual.square()

        with sweep.totals(x.size(), x.zero().real, term) as squares:
            state[Register.ALPHA], norm = alpha, square_root(squares)
            with when(norm <= state[Register.TARGET].real):
                state.end_iteration(norm)


@routine
def bicgstab_omega(
    grid: Grid, state: Registers, partials: Array, arrivals: Array, s: Numbers, t: Numbers
) -> None:
    """omega = <t, s> / <t, t>."""

    def term(at: Value) -> tuple[Complex, Value]:
        return (element := t[at]).conjugate() * s[at], element.square()

    with sweeping(grid, state, partials, arrivals) as sweep:
        with sweep.totals(t.size(), (zero := t.zero(), zero.real), term) as (along, squares):
            state[Register.OMEGA] = along / Complex(squares)


@routine
def bicgstab_step(
    grid: Grid,
    state: Registers,
    partials: Array,
    arrivals: Array,
    shadow: Numbers,
    z: Numbers,
    s: Numbers,
    t: Numbers,
    x: Numbers,
    r: Numbers,
) -> None:
    """x += omega z, r = s - omega t and rho = <shadow, r>, for z = M s."""
    with sweeping(grid, state, partials, arrivals) as sweep:
        omega = state[Register.OMEGA]

        def term(at: Value) -> tuple[Complex, Value]:
            x[at], r[at] = x[at] + omega * z[at], (residual := s[at] - omega * t[at])
            return shadow[at].conjugate() * residual, residual.square()

        with sweep.totals(x.size(), (zero := x.zero(), zero.real), term) as (rho, squares):
            state[Register.PREVIOUS_RHO], state[Register.RHO] = state[Register.RHO], rho
            tiny = state[Register.TINY].real
            state.end_iteration(
                square_root(squares),
                (rho.magnitude() <= tiny, SolverStatus.RHO_BREAKDOWN),
                (omega.magnitude() <= tiny, SolverStatus.STEP_BREAKDOWN),
            )
