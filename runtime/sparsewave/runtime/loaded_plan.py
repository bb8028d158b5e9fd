"""A plan on a device: its arrays uploaded, its kernels loaded, and a workspace for each stream."""

import threading
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from sparsewave.bundle.elements import dtype_of
from sparsewave.bundle.kernel import Resources
from sparsewave.runtime.arguments import Binding, Value
from sparsewave.runtime.arrays import DeviceArray, clear
from sparsewave.runtime.devices import DEFAULT_STREAM, Device
from sparsewave.runtime.kernels.source import KernelSource
from sparsewave.runtime.launcher import Launcher
from sparsewave.runtime.memo import Memo
from sparsewave.runtime.planning.plan import Plan

_Queue = tuple[threading.Lock, Collection[DeviceArray], list[Launcher]]
_Bound = tuple[threading.Lock, Collection[DeviceArray], list[Binding]]
"""A workspace's lock and arrays, and the steps that use it.

Whoever launches the steps clears the arrays on an exception. Ctrl-C can stop the emulator halfway
through a kernel, which leaves the tickets of split rows taken.
"""

_PER_THREAD_STREAM = 2
"""In CUDA and HIP alike, this handle means another stream in each thread."""


def queue_key(stream: int) -> Hashable:
    """Equal for calls that the device runs in order."""
    return (threading.get_ident(),) if stream == _PER_THREAD_STREAM else stream


@dataclass(frozen=True)
class _Workspace:
    """What one stream needs for itself. The lock keeps two threads' steps from interleaving."""

    arrays: Mapping[str, DeviceArray]
    lock: threading.Lock = field(default_factory=threading.Lock)


class LoadedPlan:
    """It serves any matrix of its structure, through a `BoundPlan`."""

    def __init__(self, plan: Plan, device: Device, kernels: KernelSource) -> None:
        self.plan = plan
        self._device = device
        self._programs = [kernels.program(step) for step in plan.steps]
        self.resources: list[tuple[str, Resources]] = [
            (step.operation, device.load_kernel(kernel).resources)
            for step, program in zip(plan.steps, self._programs, strict=True)
            for kernel in program.kernels
        ]
        """For each kernel in launch order, its operation and what it occupies."""
        self.operand_names = frozenset(o.name for step in plan.steps for o in step.operands)
        self.arrays = {
            name: DeviceArray.from_numpy(device, array)
            for name, array in plan.arrays.items()
            if name in self.operand_names
        }
        self._workspaces: Memo[Hashable, _Workspace] = Memo()
        self._spare: _Workspace | None = self._new_workspace()
        self.workspace_bytes = sum(array.nbytes for array in self._spare.arrays.values())

    def launchers(self, fixed: Mapping[str, Value], stream: int) -> _Queue:
        workspace = self._workspaces.once(queue_key(stream), lambda: self._take_workspace(stream))
        fixed = {**self.arrays, **self.plan.scalars, **workspace.arrays, **fixed}
        steps = zip(self.plan.steps, self._programs, strict=True)
        launchers = [Launcher(self._device, *step, fixed) for step in steps]
        return workspace.lock, workspace.arrays.values(), launchers

    def _take_workspace(self, stream: int) -> _Workspace:
        # A stream may first appear while it captures a graph, when nothing can be allocated.
        workspace, self._spare = self._spare or self._new_workspace(), None
        if not self._device.is_capturing(stream):
            self._spare = self._new_workspace()
        return workspace

    def _new_workspace(self) -> _Workspace:
        return _Workspace(
            {
                name: DeviceArray.zeros(self._device, scratch.shape, dtype_of(scratch.element))
                for name, scratch in self.plan.workspace.items()
            }
        )


class BoundPlan:
    """A plan with the operands that no call changes. Any thread may run it, on any stream."""

    def __init__(self, loaded: LoadedPlan, fixed: Mapping[str, Value]) -> None:
        self._loaded, self._fixed = loaded, fixed
        self._queues: Memo[Hashable, _Queue] = Memo()

    def __call__(self, operands: Mapping[str, Value], stream: int = DEFAULT_STREAM) -> None:
        """Enqueues the steps. The caller answers for the operands' shapes fitting the matrix's."""
        lock, workspace, launchers = self._queue(stream)
        with lock:
            try:
                for launcher in launchers:
                    launcher(operands, stream)
            except BaseException:
                clear(workspace, stream)
                raise

    def bind(
        self, operands: Mapping[str, Value], names: Sequence[str | None], stream: int
    ) -> _Bound | None:
        """The steps, to be launched under that lock, if each can leave `names` free."""
        lock, workspace, launchers = self._queue(stream)
        if not all(launcher.can_leave_free(names) for launcher in launchers):
            return None
        return lock, workspace, [launcher.bind(operands, names) for launcher in launchers]

    def _queue(self, stream: int) -> _Queue:
        key = queue_key(stream)
        return self._queues.get(key) or self._queues.once(
            key, partial(self._loaded.launchers, self._fixed, stream)
        )
