"""The tensors of one operator's call: checked, and handed to kernels."""

import functools
import itertools
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

import torch
from sparsewave.bundle.elements import dtype_of
from sparsewave.bundle.errors import InputError
from sparsewave.bundle.layouts.segments import WIDEST_ACCESS
from sparsewave.runtime.arrays import DeviceArray, Layout, row_major_strides
from sparsewave.runtime.devices import DEFAULT_STREAM, Device, open_device
from sparsewave.runtime.loaded_plan import BoundPlan
from sparsewave.runtime.structure import Planner
from sparsewave.sparse.torch_formats import gpu_name, host_array
from sparsewave.torch.operands import check_same_device, refuse_forward_mode
from sparsewave.torch.patterns import Pattern

Tensors = Mapping[str, torch.Tensor]

_DTYPES = {
    torch.float16: dtype_of("f16"),
    torch.bfloat16: dtype_of("bf16"),
    torch.float32: dtype_of("f32"),
    torch.float64: dtype_of("f64"),
    torch.int32: dtype_of("i32"),
}


class Call:
    """Each operand comes with the names of its last axes, as in `x=(x, "columns width")`.

    `rows`, `columns` and `entries` are the pattern's. Any axes before those are a batch, in which
    operands broadcast. `call["x"]` is then x as kernels take it, over the whole batch.
    """

    def __init__(self, pattern: Pattern, **operands: tuple[torch.Tensor, str]) -> None:
        refuse_forward_mode()  # Again, since a backward pass comes straight here.
        self._pattern, csr = pattern, pattern.csr
        self.sizes = {"rows": csr.shape[0], "columns": csr.shape[1], "entries": csr.nnz}
        self._origins = dict.fromkeys(self.sizes, f"a graph of shape {csr.shape}")
        self._origins["entries"] = "the graph"
        self._first, (self._model, _) = next(iter(operands.items()))
        batches = {name: self._check(name, *operand) for name, operand in operands.items()}
        try:
            self.batch: tuple[int, ...] = np.broadcast_shapes(*batches.values())
        except ValueError:
            listed = ", ".join(f"{name} has {batch}" for name, batch in batches.items())
            raise InputError(f"the batch dimensions do not broadcast: {listed}") from None
        self._inputs = {
            name: _packed(tensor).expand(self._shape(axes))
            for name, (tensor, axes) in operands.items()
        }

    def __getitem__(self, name: str) -> torch.Tensor:
        return self._inputs[name]

    def empty(self, axes: str, dtype: torch.dtype | None = None) -> torch.Tensor:
        return self._model.new_empty(self._shape(axes), dtype=dtype)

    def run(
        self,
        planner: Planner,
        *options: Hashable,
        inputs: Tensors,
        outputs: Tensors,
        scale: float = 1.0,
        transposed: bool = False,
    ) -> None:
        """Runs the pattern's plan, or its transpose's, on each item of the batch."""
        if not any(tensor.numel() for tensor in outputs.values()):
            return
        pattern = self._pattern.transposed if transposed else self._pattern
        device = _device_of(self._model.device)
        plan = pattern.plan(device, _DTYPES[self._model.dtype], planner, *options)
        enqueue = _on_gpu if self._model.is_cuda else _on_emulator
        for item in itertools.product(*map(range, self.batch)):
            reads, writes = ({n: t[item] for n, t in some.items()} for some in (inputs, outputs))
            enqueue(plan, device, reads, writes, {"scale": scale, "alpha": 1.0, "beta": 0.0})

    def _shape(self, axes: str) -> tuple[int, ...]:
        return (*self.batch, *(self.sizes[axis] for axis in axes.split()))

    def _check(self, name: str, tensor: torch.Tensor, axes: str) -> tuple[int, ...]:
        """Returns the tensor's batch dimensions."""
        model, shape, names = self._model, tuple(tensor.shape), axes.split()
        if tensor.dtype not in _DTYPES or not tensor.is_floating_point():
            raise InputError(f"{name} must hold 16-, 32- or 64-bit floats, not {tensor.dtype}")
        if tensor.dtype != model.dtype:
            raise InputError(f"{name} has type {tensor.dtype}, but {self._first} has {model.dtype}")
        check_same_device(**{self._first: model, name: tensor})
        if len(shape) < len(names):
            raise InputError(f"{name} has shape {shape}, but must end in ({', '.join(names)})")
        for axis, size in zip(names, shape[-len(names) :], strict=True):
            origin = self._origins.setdefault(axis, f"{name} of shape {shape}")
            if self.sizes.setdefault(axis, size) != size:
                raise InputError(
                    f"{name} has shape {shape}, but must end in ({', '.join(names)}), "
                    f"and {origin} has {self.sizes[axis]} for {axis}"
                )
        return shape[: -len(names)]


def accumulator_of(dtype: torch.dtype) -> torch.dtype:
    return torch.promote_types(dtype, torch.float32)


def _packed(tensor: torch.Tensor) -> torch.Tensor:
    tensor = tensor.contiguous()
    return tensor.clone() if tensor.data_ptr() % WIDEST_ACCESS else tensor


@functools.cache
def _device_of(place: torch.device) -> Device:
    if place.type == "cpu":
        return open_device("emulator")
    if place.type != "cuda":
        raise InputError(f"tensors must be on a ROCm or CUDA device, or the CPU, not on {place}")
    return open_device(gpu_name(place))


def _on_gpu(
    plan: BoundPlan, device: Device, inputs: Tensors, outputs: Tensors, scalars: dict[str, Any]
) -> None:
    arrays = {}
    for name, tensor in {**inputs, **outputs}.items():
        shape = tuple(tensor.shape)
        layout = Layout(device, _DTYPES[tensor.dtype], shape, row_major_strides(shape))
        arrays[name] = DeviceArray(layout, tensor.data_ptr(), tensor)
    stream = torch.cuda.current_stream(tensor.device).cuda_stream
    plan({**arrays, **scalars}, stream)


def _on_emulator(
    plan: BoundPlan, device: Device, inputs: Tensors, outputs: Tensors, scalars: dict[str, Any]
) -> None:
    hosts = {name: host_array(tensor) for name, tensor in {**inputs, **outputs}.items()}
    arrays = {name: DeviceArray.from_numpy(device, host) for name, host in hosts.items()}
    plan({**arrays, **scalars}, DEFAULT_STREAM)
    for name in outputs:
        hosts[name][...] = arrays[name].to_numpy()
