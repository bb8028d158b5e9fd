"""A plan on a device: its arrays uploaded, its kernels loaded, and a workspace for each stream."""

import threading
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

from sparsewave.bundle.elements import dtype_of
from sparsewave.bundle.kernel import Resources
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.devices import Device
from sparsewave.runtime.kernels.source import KernelSource
from sparsewave.runtime.launcher import Launcher, Value
from sparsewave.runtime.memo import Memo
from sparsewave.runtime.planning.plan import Plan

_PER_THREAD_STREAM = 2
"""In CUDA and HIP alike, this handle means another stream in each thread."""


def queue_key(stream: int) -> Hashable:
    """Equal for calls that the device runs in order."""
    return (threading.get_ident(),) if stream == _PER_THREAD_STREAM else stream


@dataclass(frozen=True)
class _Queue:
    """What one stream needs for itself. The lock keeps two threads' steps from interleaving."""

    workspace: Mapping[str, DeviceArray]
    launchers: list[Launcher]
    lock: threading.Lock = field(default_factory=threading.Lock)


class LoadedPlan:
    """Any thread may run it, on any stream, for any matrix of its structure."""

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
        self._queues: Memo[object, _Queue] = Memo()
        self._spare: dict[str, DeviceArray] | None = self._new_workspace()
        self.workspace_bytes = sum(array.nbytes for array in self._spare.values())

    def run(self, operands: dict[str, Value], stream: int) -> None:
        """Enqueues the steps. `operands` lacks only the workspace, which is added to it."""
        key = queue_key(stream)
        queue = self._queues.get(key) or self._queues.once(key, lambda: self._new_queue(stream))
        operands.update(queue.workspace)
        with queue.lock:
            for launcher in queue.launchers:
                launcher(operands, stream)

    def _new_queue(self, stream: int) -> _Queue:
        # A stream may first appear while it captures a graph, when nothing can be allocated.
        workspace = self._new_workspace() if self._spare is None else self._spare
        self._spare = None
        if not self._device.is_capturing(stream):
            self._spare = self._new_workspace()
        steps = zip(self.plan.steps, self._programs, strict=True)
        return _Queue(workspace, [Launcher(self._device, *step) for step in steps])

    def _new_workspace(self) -> dict[str, DeviceArray]:
        return {
            name: DeviceArray.zeros(self._device, scratch.shape, dtype_of(scratch.element))
            for name, scratch in self.plan.workspace.items()
        }
