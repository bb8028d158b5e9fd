"""A linear system on a device, and what every Krylov method does with it."""

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from sparsewave.bundle.errors import InputError
from sparsewave.bundle.formats.krylov import SUMS, VERSION, Register, SolverStatus
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.devices import Device
from sparsewave.runtime.devices.device import Enqueue
from sparsewave.runtime.devices.gpu import Gpu
from sparsewave.runtime.execution import dense, parts
from sparsewave.runtime.execution.routines import Routine
from sparsewave.runtime.execution.setup import Setup

Apply = Callable[[DeviceArray, DeviceArray, int], object]
"""Enqueues on a stream the product of an operator and the first vector, into the second."""

Scalars = Mapping[Register, float]

_ELEMENTS_PER_BLOCK, _MOST_BLOCKS = 1024, 1024
_ITERATIONS_PER_GRAPH = 10
"""More would spare the host some waits, but multiply in vain for longer after the solver halts."""
_LEAST_MAGNITUDE = 1e-130
"""Below this, the squares of a residual could underflow, and so pass for convergence."""
_idle_streams: dict[Device, list[int]] = {}


class SolverRoutine:
    """A routine over the registers, in its real and its complex form."""

    def __init__(
        self, name: str, vectors: str, scalars: str = "", *others: str, sums: bool = True
    ) -> None:
        """Declares the routine's parameters.

        `vectors` names the arrays of the system's type, and `scalars` those of float64 or
        complex128. A routine that `sums` also takes the partial sums and their arrival counters.
        """
        others += ("partials: f64[:,:,:]", "arrivals: i32[:]") if sums else ()
        self.forms = {
            kind: Routine(
                name, f"state {scalars}: f64{axes}", f"{vectors}: V{axes}", *others, version=VERSION
            )
            for kind, axes in (("f", "[:]"), ("c", "[:,:]"))
        }


_MEASURE = SolverRoutine("measure", "v")
_SUBTRACT = SolverRoutine("subtract_product", "b r", "product", sums=False)


@contextlib.contextmanager
def borrowed_stream(device: Device) -> Iterator[int]:
    """Lends a stream that can be captured. Streams are reused, since each has its workspaces."""
    idle = _idle_streams.setdefault(device, [])
    try:
        stream = idle.pop()
    except IndexError:
        stream = device.create_stream()
    try:
        yield stream
    finally:
        idle.append(stream)


class System:
    """`A x = b` with a preconditioner `M`, on one stream. `x` starts at zero."""

    def __init__(
        self,
        setup: Setup,
        A: Apply,
        precise_A: Apply,
        b: DeviceArray,
        M: Apply | None,
        replays: bool,
    ) -> None:
        """`precise_A` is A with its sums and result in 64-bit floats, for the true residual.

        If it `replays`, a GPU runs the iterations as a graph. Otherwise the host sees each one.
        """
        self.setup, self._A, self._precise_A, self.b, self._M = setup, A, precise_A, b, M
        self._replays = replays and isinstance(setup.device, Gpu)
        self._replay: Enqueue | None = None
        self._graphs = contextlib.ExitStack()
        self.size, self.epsilon = b.shape[0], float(np.finfo(b.dtype).eps)
        self.is_preconditioned = M is not None
        self.x, self.r = self.cleared(self.vector()), self.vector()
        self._state, self._product = self.scalars(len(Register)), self.scalars(self.size)
        self.reserve_reductions(1)

    def vector(self, count: int = 1) -> DeviceArray:
        """Returns uninitialised memory for so many vectors."""
        return parts.allocated(self.setup, (count * self.size,), self.b.dtype)

    def scalars(self, count: int) -> DeviceArray:
        return parts.allocated(self.setup, (count,), np.result_type(self.b.dtype, float))

    def reserve_reductions(self, count: int) -> None:
        """Makes room for a kernel that takes so many sums at once."""
        shape = count, min(self.size // _ELEMENTS_PER_BLOCK + 1, _MOST_BLOCKS), SUMS
        self._shared = {
            "state": self._state.as_real(),
            "partials": self.setup.empty(math.prod(shape), "f64").reshaped(shape),
            "arrivals": self.setup.zeros(count, "i32"),
        }

    def run(self, routine: SolverRoutine, /, **operands: Any) -> None:
        for name, operand in operands.items():
            operands[name] = operand.as_real() if isinstance(operand, DeviceArray) else operand
        self.setup.run(routine.forms[self.b.dtype.kind], **self._shared, **operands)

    def cleared(self, vector: DeviceArray, byte: int = 0) -> DeviceArray:
        if vector.nbytes:
            self.setup.device.fill(vector.address, byte, vector.nbytes, self.setup.stream)
        return vector

    def copy(self, source: DeviceArray, destination: DeviceArray) -> None:
        dense.copy(self.setup.kernels, source, destination, self.setup.stream)

    def multiply(self, source: DeviceArray, destination: DeviceArray) -> None:
        self._A(source, destination, self.setup.stream)

    def preconditioned(self, source: DeviceArray, spare: DeviceArray) -> DeviceArray:
        """Returns `M @ source`, in `spare` if there is a preconditioner."""
        if self._M is None:
            return source
        self._M(source, spare, self.setup.stream)
        return spare

    def restart(self, scalars: Scalars) -> None:
        """Sets those registers, and the others to zero, which lets kernels run."""
        host = np.zeros(self._state.shape, self._state.dtype)
        host[list(scalars)] = list(scalars.values())
        self.setup.device.write(self._state.address, host, self.setup.stream)

    def read(self) -> Scalars:
        """Waits for the registers' real parts."""
        return {Register(at): value.real for at, value in enumerate(self.setup.read(self._state))}

    def norm(self, vector: DeviceArray) -> float:
        self.restart({})
        self.run(_MEASURE, v=vector)
        return self.read()[Register.NORM]

    def norm_of_b(self) -> float:
        norm, magnitude = self.norm(self.b), self.read()[Register.MAGNITUDE]
        if 0 < magnitude < _LEAST_MAGNITUDE or magnitude < norm == math.inf:
            raise InputError(
                f"the elements of b add up to {magnitude:.1e}, so their squares are out of the "
                "range of float64; scale the system"
            )
        return norm

    def residual(self) -> float:
        """Sets `r = b - A x`, and returns its norm."""
        self._precise_A(self.x, self._product, self.setup.stream)
        self.restart({})
        self.run(_SUBTRACT, b=self.b, product=self._product, r=self.r)
        self.run(_MEASURE, v=self.r)
        return self.read()[Register.NORM]

    def iterate(self, iteration: Callable[[], None], watch: Callable[[Scalars], object]) -> Scalars:
        """Repeats the iteration, which must be the same at each call, until the device halts."""
        device, stream = self.setup.device, self.setup.stream

        def batch(_: int) -> None:
            for _ in range(_ITERATIONS_PER_GRAPH):
                iteration()

        while True:
            if self._replay:
                self._replay(stream)
            else:
                iteration()  # The first loads kernels and takes workspaces, which a graph cannot.
            watch(scalars := self.read())
            if scalars[Register.STATUS] != SolverStatus.RUNNING:
                return scalars
            if self._replays and not self._replay and isinstance(device, Gpu):
                self._replay = self._graphs.enter_context(device.capture(stream, batch))

    def close(self) -> None:
        with self._graphs:
            self.setup.wait()
