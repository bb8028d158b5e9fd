"""Lets `torch.compile` trace a function of one entry. Importing it imports PyTorch's compiler.

Dynamo must see the function itself, to guard what it captures. So Dynamo runs it on scalar tensors
that stand in for the entry, and records it in a subgraph. When PyTorch then runs that subgraph, the
entry is one of ours, and so the recorded calls trace an equation.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from sparsewave.runtime.tracing import Traced
from sparsewave.runtime.tracing.promotion import AS_IN_PYTORCH, pytorch_rules
from sparsewave.torch import score_mods
from sparsewave.torch.tracing import Edge, Evaluation, TensorInputs, heads_at, inputs_of
from torch import Tensor
from torch._dynamo.utils import (
    _disable_side_effect_safety_checks_for_current_subtracer as _with_side_effects,
)
from torch._dynamo.variables import higher_order_ops
from torch._higher_order_ops.base_hop import BaseHOP
from torch._higher_order_ops.wrap import wrap
from torch.overrides import TorchFunctionMode

_NAME = "sparsewave_subgraph"


def evaluate(
    evaluation: Evaluation, function: Callable[..., Any], operands: Sequence[Any]
) -> Tensor:
    def called(row: Any, col: Any, index: Any) -> Tensor:
        with _ScalarIndices():
            returned = function(Edge(row, col, index, evaluation.values), *operands)
        return _result(row, returned, *evaluation)

    def body() -> Any:
        # Dynamo takes entering a mode for a side effect. A subgraph with one returns all of its
        # values, which only `wrap` allows to be views of each other.
        coordinates = _coordinates(evaluation.graph)
        return wrap(lambda: (_with_side_effects(called, *coordinates),))

    with torch.autocast(evaluation.device.type, enabled=False):
        return _subgraph(body)[0]


class _Subgraph(BaseHOP):  # type: ignore[misc]
    """Dynamo records the body whole or not at all, so no traced value can leave it."""

    def __init__(self) -> None:
        super().__init__(_NAME)

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def __call__(self, body: Callable[..., Any], *captured: Any) -> Any:
        with pytorch_rules():
            return body(*captured)


class _SubgraphVariable(higher_order_ops.BaseHOPVariable):  # type: ignore[misc]
    """The body runs inline, so its inputs may share memory, as a fused projection's slices do."""

    _HOP_NAME = _NAME
    supports_aliasing = True


_subgraph = _Subgraph()
higher_order_ops._hop_name_to_variable_class[_NAME] = _SubgraphVariable
torch.compiler.allow_in_graph([score_mods.one_head, score_mods.all_heads, heads_at])


class _ScalarIndices(TorchFunctionMode):  # type: ignore[misc]
    """Keeps PyTorch from reading the value of a scalar tensor that is an index."""

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is torch.Tensor.__getitem__ or function is operator.getitem:
            return _indexed(*args)
        return function(*args, **(kwargs or {}))


def _standing_in(stand_in: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a function one node of the subgraph. While Dynamo records, `stand_in` runs instead."""

    def decorate(function: Callable[..., Any]) -> Any:
        @functools.wraps(function)
        def either(*arguments: Any) -> Any:
            return (function if AS_IN_PYTORCH.get() else stand_in)(*arguments)

        return torch.compiler.allow_in_graph(either)

    return decorate


@_standing_in(lambda graph: [graph.new_empty(()) for _ in range(3)])
def _coordinates(_: Tensor) -> Sequence[Traced]:
    return TensorInputs().coordinates()


def _fake_element(tensor: Tensor, index: Any) -> Tensor:
    parts = list(index) if isinstance(index, tuple) else [index]
    while parts and (type(parts[0]) is int or getattr(parts[0], "ndim", 1) == 0):
        tensor, parts = tensor.new_empty(tensor.shape[1:]), parts[1:]
    return tensor[tuple(parts)]


@_standing_in(_fake_element)
def _indexed(tensor: Any, index: Any) -> Any:
    return tensor[index]


def _fake_result(row: Tensor, returned: Any, *fields: Any) -> Tensor:
    """Returns a tensor like the result, which follows from the shapes and types of the terms."""
    evaluation, inputs = Evaluation(*fields), TensorInputs()
    terms = returned if isinstance(returned, tuple | list) else [returned]
    traced = [inputs.lift(term) for term in terms]
    with pytorch_rules():
        equation, places = inputs.equation(
            evaluation, tuple(traced) if terms is returned else traced[0]
        )
    return evaluation.run(equation, [inputs.given[place] for place in places])


@_standing_in(_fake_result)
def _result(row: Traced, returned: Any, *fields: Any) -> Tensor:
    evaluation, inputs = Evaluation(*fields), inputs_of(row)
    equation, places = inputs.equation(evaluation, returned)
    given = [inputs.given[place] for place in places]
    inputs.release()
    return evaluation.run(equation, given)
