"""The softmax of each row's entries."""

from typing import Any

from sparsewave.runtime.operations import autograd
from sparsewave.torch.call import apply, check_floats
from sparsewave.torch.operands import refuse_second_derivative
from sparsewave.torch.operators.library import Operator
from torch import Tensor


def _softmax(graph: Tensor, values: Tensor) -> Tensor:
    check_floats(values=values)
    return apply(autograd.softmax, graph, [values])[0]


def _gradient(graph: Tensor, weights: Tensor, gradient: Tensor) -> Tensor:
    return apply(autograd.softmax_gradient, graph, [weights, gradient])[0]


def _traced(_: Tensor, values: Tensor, *__: Tensor) -> Tensor:
    return values.new_empty(values.shape)


def _keep(ctx: Any, inputs: tuple[Tensor, Tensor], output: Tensor) -> None:
    ctx.save_for_backward(inputs[0], output)


def _backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor]:
    return None, softmax_backward(*ctx.saved_tensors, gradient)


softmax = Operator("softmax", _softmax)
softmax.register_fake(_traced)
softmax.register_autograd(_backward, setup_context=_keep)

softmax_backward = Operator("softmax_backward", _gradient)
softmax_backward.register_fake(_traced)
refuse_second_derivative(softmax_backward, "softmax")
