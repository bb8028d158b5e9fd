"""Defines an operator in `torch.ops.sparsewave`, and calls it with little of the host's time."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

# An operator reads its graph's handle on the host, so a CUDA graph that `torch.compile` captured
# would replay the first pattern for every later one. Earlier versions capture no code that has a
# tensor on the CPU.
_OPTIONS = {"tags": (torch.Tag.cudagraph_unsafe,)} if torch.__version__ >= "2.8" else {}
_PLAIN_TYPES = (Tensor, torch.nn.Parameter)


class Operator:
    """A custom operator, whose schema follows from its function's annotations.

    PyTorch's dispatcher takes longer than most kernels. So a call goes through it only if something
    may be watching, such as `torch.compile`, `vmap` or a dispatch mode.
    """

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self._name, self._function = name, function
        self._registered: Any = torch.library.custom_op(
            f"sparsewave::{name}", function, mutates_args=(), **_OPTIONS
        )
        self.register_fake = self._registered.register_fake
        self.register_vmap = self._registered.register_vmap
        self._differentiable: Any = None

    def register_autograd(
        self, backward: Callable[..., Any], setup_context: Callable[..., None] | None = None
    ) -> None:
        self._registered.register_autograd(backward, setup_context=setup_context)
        self._differentiable = _autograd_function(self._name, self._run, setup_context, backward)

    def __call__(self, *arguments: Any) -> Any:
        if torch.compiler.is_compiling():
            return self._registered(*arguments)
        listed = [
            t for each in arguments if type(each) is list for t in each if isinstance(t, Tensor)
        ]
        tensors = [each for each in arguments if isinstance(each, Tensor)] + listed
        if _is_watched(tensors):
            return self._registered(*arguments)
        needs_gradient = torch.is_grad_enabled() and any(each.requires_grad for each in tensors)
        if needs_gradient and self._differentiable:
            return self._differentiable.apply(*arguments, *listed, len(arguments))
        return self._run(*arguments)

    def _run(self, *arguments: Any) -> Any:
        # Autograd must not learn that a result is a view, or it would forbid changing it in place.
        with torch._C._AutoDispatchBelowADInplaceOrView():
            return self._function(*arguments)


def _is_watched(tensors: list[Tensor]) -> bool:
    native = torch._C
    if native._len_torch_dispatch_stack() or native._is_torch_function_mode_enabled():
        return True
    if native._are_functorch_transforms_active() or native._get_tracing_state():
        return True
    return not all(map(_is_plain, tensors))


def _is_plain(tensor: Tensor) -> bool:
    has_memory = type(tensor) in _PLAIN_TYPES and torch._C._has_storage(tensor)
    return has_memory and not (tensor.is_meta or tensor._is_zerotensor())


def _autograd_function(
    name: str,
    run: Callable[..., Any],
    keep: Callable[..., None] | None,
    differentiate: Callable[..., Any],
) -> Any:
    """Returns one that takes the operator's arguments, the tensors of its lists, and a count."""

    def forward(ctx: Any, *given: Any) -> Any:
        arguments = given[: given[-1]]
        output = run(*arguments)
        ctx.gives_list = type(output) is list
        if keep:
            keep(ctx, arguments, output)
        return tuple(output) if ctx.gives_list else output

    def backward(ctx: Any, *cotangents: Tensor) -> tuple[Tensor | None, ...]:
        gradients = differentiate(ctx, *([list(cotangents)] if ctx.gives_list else cotangents))
        listed = [gradient for each in gradients if type(each) is list for gradient in each]
        return *(None if type(each) is list else each for each in gradients), *listed, None

    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type(f"sparsewave_{name}", (torch.autograd.Function,), methods)
