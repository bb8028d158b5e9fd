"""A plan on a device, with one matrix's arrays bound."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from sparsewave.bundle.elements import dtype_of
from sparsewave.bundle.formulas import Formula
from sparsewave.bundle.kernel import Resources
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.devices import Device
from sparsewave.runtime.execution.arguments import MISFITS, BoundKernel, Operands
from sparsewave.runtime.execution.plan import Plan
from sparsewave.runtime.execution.queues import Queue
from sparsewave.runtime.execution.workspaces import Workspace, Workspaces, clear
from sparsewave.runtime.kernels.source import LazySource


class Binding:
    """A plan's launches on one queue, with all arguments set but some addresses and scalars."""

    def __init__(self, kernels: Sequence[BoundKernel], workspace: Workspace, queue: Queue) -> None:
        self._writers = [kernel[:3] for kernel in kernels]
        self._enqueues = [kernel.enqueue for kernel in kernels if kernel.enqueue]
        self._workspace, self._lock, self.stream = workspace, queue.lock, queue.stream

    def launch(self, contents: list[Any]) -> bool:
        """Returns False, and launches nothing, if one of `contents` does not fit its type."""
        with self._lock:
            try:
                for write, pick, constants in self._writers:
                    write(*pick(contents + constants))
            except MISFITS:
                return False
            try:
                for enqueue in self._enqueues:
                    enqueue(self.stream)
            except BaseException:
                clear(self._workspace, self.stream)
                raise
        return True


class LoadedPlan:
    """A plan that needs only a call's operands. Any thread may run it, on any queue."""

    __slots__ = ("_arrays", "_kernels", "_workspaces", "plan")

    def __init__(
        self, plan: Plan, arrays: Sequence[Operands], workspaces: Workspaces, kernels: LazySource
    ) -> None:
        """`arrays` has, for each step, those of the matrix and of the step's packing."""
        self.plan, self._arrays, self._workspaces, self._kernels = plan, arrays, workspaces, kernels

    def run(self, operands: Operands, queue: Queue) -> None:
        """Enqueues the steps. The caller answers for the operands' types and shapes."""
        steps, workspace, stream = self.plan.steps, self._workspaces(queue), queue.stream
        launchers = [queue.launcher(step.request, self._kernels) for step in steps]
        with queue.lock:
            try:
                for at, launcher in enumerate(launchers):
                    own = {**self._arrays[at], **steps[at].scalars, **workspace, **operands}
                    launcher.launch(own, stream)
            except BaseException:
                clear(workspace, stream)
                raise

    def bind(
        self, operands: Operands, free: Mapping[Formula, int], count: int, queue: Queue
    ) -> Binding | None:
        """Prepares `run`'s launches for the launch cache, as `KernelArguments.bind` describes."""
        workspace, kernels = self._workspaces(queue), []
        for step, arrays in zip(self.plan.steps, self._arrays, strict=True):
            own = {**arrays, **step.scalars, **workspace, **operands}
            if (
                bound := queue.launcher(step.request, self._kernels).bind(own, free, count)
            ) is None:
                return None
            kernels += bound
        return Binding(kernels, workspace, queue)

    def resources(self, device: Device) -> list[tuple[str, Resources]]:
        """Returns each kernel's name and what it occupies, in launch order."""
        return [
            (step.request.name, device.load_kernel(kernel).resources)
            for step in self.plan.steps
            for kernel in self._kernels().program(step.request).kernels
        ]

    @property
    def nbytes(self) -> int:
        """The device memory of all that the kernels read of the matrix, and of one workspace."""
        arrays: dict[int, DeviceArray] = {
            a.address: a for own in self._arrays for a in own.values()
        }
        scratch = self.plan.workspace.values()
        workspace_bytes = sum(math.prod(s.shape) * dtype_of(s.element).itemsize for s in scratch)
        return workspace_bytes + sum(array.nbytes for array in arrays.values())
