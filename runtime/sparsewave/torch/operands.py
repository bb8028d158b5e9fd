"""What is checked of a tensor before it reaches an operator."""

import torch
from sparsewave.bundle.errors import InputError
from torch import Tensor
from torch.autograd import forward_ad


def check_operand(name: str, tensor: Tensor) -> None:
    if not isinstance(tensor, Tensor):
        raise InputError(f"{name} must be a tensor, not a {type(tensor).__name__}")
    if tensor.layout != torch.strided:
        raise InputError(f"{name} must be dense, but is {tensor.layout}")
    refuse_forward_mode()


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
