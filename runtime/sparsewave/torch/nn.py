"""Modules whose weights are sparse."""

from typing import Any, Self

import torch
from sparsewave.bundle.errors import InputError
from sparsewave.torch.operands import check_operand, checked_operands
from sparsewave.torch.operators import graphs, products
from torch import Tensor, nn

__all__ = ["SparseLinear"]

_MATRIX = ("values", "offsets", "columns", "dense_shape")


class SparseLinear(nn.Module):  # type: ignore[misc]
    """A pruned `nn.Linear`, which stores and trains only the elements of `weight` that are not 0.

    `weight` is out x in, and is copied, as `bias` is. The parameter `values` and the buffers
    `offsets` and `columns` are the weights in CSR. Loading a `state_dict` replaces all three, if
    its buffer `dense_shape` is the same.

        layer = SparseLinear.from_dense(torch.nn.utils.prune.l1_unstructured(linear, "weight", 0.9))
    """

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        super().__init__()
        check_operand("weight", weight)
        if weight.dim() != 2:
            raise InputError(
                f"weight must have two dimensions, not the shape {tuple(weight.shape)}"
            )
        if bias is not None and bias.shape != weight.shape[:1]:
            raise InputError(
                f"bias has shape {tuple(bias.shape)}, but weight {tuple(weight.shape)}"
            )
        self.out_features, self.in_features = weight.shape
        is_kept = weight != 0
        index = torch.int32 if weight.numel() < 2**31 else torch.int64
        self.values = nn.Parameter(weight.detach()[is_kept], weight.requires_grad)
        self.bias = (
            None if bias is None else nn.Parameter(bias.detach().clone(), bias.requires_grad)
        )
        self.offsets = nn.Buffer(nn.functional.pad(is_kept.sum(1).cumsum(0), (1, 0)).to(index))
        self.columns = nn.Buffer(is_kept.nonzero()[:, 1].to(index, copy=True))
        self.dense_shape = nn.Buffer(torch.tensor(weight.shape, device=weight.device))

    @classmethod
    def from_dense(cls, linear: nn.Linear) -> Self:
        """Returns the layer that gives what `linear` gives, and trains if that does."""
        if not isinstance(linear, nn.Linear):
            raise InputError(f"linear must be an nn.Linear, not a {type(linear).__name__}")
        with torch.enable_grad():  # A weight that is computed then tells whether it trains.
            return cls(_current(linear, "weight"), _current(linear, "bias"))

    def forward(self, x: Tensor) -> Tensor:
        check_operand("x", x)
        shape = self.out_features, self.in_features
        if x.shape[-1:] != shape[1:]:
            raise InputError(f"x has shape {tuple(x.shape)}, but in_features is {shape[1]}")
        handle = graphs.of_csr(self.offsets, self.columns, *shape, True, True)
        tokens, values = checked_operands(x=x[None].flatten(0, -2), values=self.values)
        y = products.spmm(handle, values, tokens.T, shape[0], False, True).T
        y = y if self.bias is None else y + self.bias.to(y.dtype)
        return y.view(*x.shape[:-1], shape[0])

    def extra_repr(self) -> str:
        return (
            f"in_features={self.in_features}, out_features={self.out_features}, "
            f"nnz={len(self.values)}, bias={self.bias is not None}"
        )

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *others: Any) -> None:
        """Takes the saved number of entries, and never weights without their pattern."""
        *_, errors = others
        given = {name: state[prefix + name] for name in _MATRIX if prefix + name in state}
        if given and len(given) < len(_MATRIX):
            errors.append(f"{', '.join(prefix + name for name in _MATRIX)} load only together")
            return
        if given:
            values, _, columns, dense_shape = given.values()
            saved, own = dense_shape.tolist(), [self.out_features, self.in_features]
            if saved != own:
                errors.append(f"{prefix}values is of a weight of shape {saved}, and not {own}")
                return
            if values.shape != columns.shape:
                errors.append(f"{prefix}values and {prefix}columns differ in length")
                return
            if values.shape != self.values.shape:
                self.values.data, self.values.grad = self.values.new_empty(values.shape), None
                self.columns = self.columns.new_empty(columns.shape)
        super()._load_from_state_dict(state, prefix, *others)


def _current(linear: nn.Linear, name: str) -> Any:
    """Returns a parameter. One that `prune` has masked is only as new as the last forward pass."""
    mask = getattr(linear, f"{name}_mask", None)
    return getattr(linear, name) if mask is None else getattr(linear, f"{name}_orig") * mask
