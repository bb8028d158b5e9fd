"""The softmax of each row's entries."""

from typing import Any

import torch
from sparsewave.runtime.planning import learning
from sparsewave.torch.call import Call
from sparsewave.torch.operands import refuse_second_derivative
from sparsewave.torch.patterns import pattern_of
from torch import Tensor


def _normalized(graph: Tensor, **operands: Tensor) -> Tensor:
    call = Call(pattern_of(graph), **{name: (one, "entries") for name, one in operands.items()})
    result, inputs = call.empty("entries"), {name: call[name] for name in operands}
    call.run(learning.plan_softmax, "gradient" in inputs, inputs=inputs, outputs={"out": result})
    return result


def _softmax(graph: Tensor, values: Tensor) -> Tensor:
    return _normalized(graph, values=values)


def _gradient(graph: Tensor, weights: Tensor, gradient: Tensor) -> Tensor:
    return _normalized(graph, values=weights, gradient=gradient)


def _traced(_: Tensor, values: Tensor, *__: Tensor) -> Tensor:
    return values.new_empty(values.shape)


def _keep(ctx: Any, inputs: tuple[Tensor, Tensor], output: Tensor) -> None:
    ctx.save_for_backward(inputs[0], output)


def _backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor]:
    return None, softmax_backward(*ctx.saved_tensors, gradient)


softmax = torch.library.custom_op("sparsewave::softmax", _softmax, mutates_args=())
softmax.register_fake(_traced)
softmax.register_autograd(_backward, setup_context=_keep)

softmax_backward = torch.library.custom_op(
    "sparsewave::softmax_backward", _gradient, mutates_args=()
)
softmax_backward.register_fake(_traced)
refuse_second_derivative(softmax_backward, "softmax")
