"""What is checked of a tensor before it reaches an operator."""

from typing import Any, NoReturn

import torch
from sparsewave.bundle.errors import InputError
from torch import Tensor
from torch._C import _functorch
from torch.autograd import forward_ad

_OTHER_NAMES = {"add": "sum", "amax": "max", "amin": "min"}
"""PyG's and PyTorch's names for reductions."""


class NoDerivativeError(InputError, RuntimeError):
    """It is a `RuntimeError` too, as PyTorch's own errors of differentiation are."""


def checked_reduction(reduce: str, names: tuple[str, ...]) -> str:
    """Returns the one of `names` that `reduce` means."""
    if not isinstance(reduce, str) or _OTHER_NAMES.get(reduce, reduce) not in names:
        raise InputError(f"reduce must be one of {', '.join(map(repr, names))}, not {reduce!r}")
    return _OTHER_NAMES.get(reduce, reduce)


def check_operand(name: str, tensor: Tensor) -> None:
    if not isinstance(tensor, Tensor):
        raise InputError(f"{name} must be a tensor, not a {type(tensor).__name__}")
    if tensor.layout != torch.strided:
        raise InputError(f"{name} must be dense, but is {tensor.layout}")
    refuse_forward_mode()
    if not torch.compiler.is_compiling():
        _refuse_functional_gradient(name, tensor)


def _refuse_functional_gradient(name: str, tensor: Tensor) -> None:
    """Each transform of `torch.func` wraps the tensor once."""
    while _functorch.is_functorch_wrapped_tensor(tensor):
        if tensor.requires_grad and torch.is_grad_enabled():
            raise NoDerivativeError(
                f"torch.func.grad, vjp and jacrev cannot differentiate by {name}; "
                "use torch.autograd.grad or backward()"
            )
        tensor = _functorch.get_unwrapped(tensor)


def refuse_second_derivative(backward_operator: Any, name: str) -> None:
    """Makes differentiating the gradient of `name` an error that speaks to the user."""

    def refuse(*_: object) -> NoReturn:
        raise NoDerivativeError(
            f"{name} has no second derivative; sddmm has one, and so does spmm under sum and mean"
        )

    backward_operator.register_autograd(refuse)


def refuse_forward_mode() -> None:
    """PyTorch would take a custom operator's derivative for zero, and not say so.

    Asking a tensor for its tangent would miss that of an outer `jvp`.
    """
    if forward_ad._current_level >= 0:
        raise InputError("there are no forward-mode derivatives: this is inside jvp or dual_level")


def checked_operands(
    under_autocast: torch.dtype | None = None, /, **operands: Tensor
) -> list[Tensor]:
    """Under autocast they take the type given, or else autocast's."""
    for name, tensor in operands.items():
        check_operand(name, tensor)
    check_same_device(**operands)
    return [_autocast(tensor, under_autocast) for tensor in operands.values()]


def _autocast(tensor: Tensor, dtype: torch.dtype | None) -> Tensor:
    """As ever, float64 is spared."""
    kind = tensor.device.type
    is_eligible = tensor.is_floating_point() and tensor.dtype != torch.float64
    if is_eligible and kind != "meta" and torch.is_autocast_enabled(kind):
        return tensor.to(dtype or torch.get_autocast_dtype(kind))
    return tensor


def check_same_device(**operands: torch.Tensor) -> None:
    """Call it ahead of an operator too, which one meta tensor makes return uninitialized memory."""
    (first, model), *others = operands.items()
    for name, tensor in others:
        if tensor.device != model.device:
            raise InputError(f"{name} is on {tensor.device}, but {first} on {model.device}")
