"""The scalars that a Krylov solver keeps on the device, in an array of 64-bit floats.

The host writes them at each restart. Kernels then advance them, and do nothing once the status is
not `RUNNING`, so the host may enqueue more iterations than are needed.
"""

import enum

VERSION = 1

SUMS = 4
"""The most floats that a block contributes to a reduction."""


class Register(enum.IntEnum):
    STATUS = 0
    ITERATIONS = enum.auto()
    """Counted from the last restart."""
    LIMIT = enum.auto()
    """The iterations after which to halt."""
    TARGET = enum.auto()
    """The norm at which to halt."""
    TINY = enum.auto()
    """The threshold of a breakdown."""
    NORM = enum.auto()
    """The 2-norm of the residual, or of the vector that was last measured."""
    MAGNITUDE = enum.auto()
    """The sum of the magnitudes in that vector, which unlike its squares cannot underflow."""
    RHO = enum.auto()
    PREVIOUS_RHO = enum.auto()
    CURVATURE = enum.auto()
    """The divisor that turns rho into the step alpha."""
    ALPHA = enum.auto()
    OMEGA = enum.auto()


class SolverStatus(enum.IntEnum):
    RUNNING = 0
    AT_TARGET = 1
    AT_LIMIT = 2
    NOT_FINITE = 3
    INVARIANT = 4
    """GMRES's Krylov space has stopped growing."""
    RHO_BREAKDOWN = -10
    """This and the next are SciPy's codes for BiCGSTAB."""
    STEP_BREAKDOWN = -11
