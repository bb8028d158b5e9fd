"""Evaluates a function over a graph's entries, and traces it only if it has to."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

import torch
from sparsewave.runtime.operations import closures, user
from sparsewave.runtime.tracing.equation import Equation
from sparsewave.runtime.tracing.promotion import pytorch_rules
from sparsewave.torch.tracing import SYMBOLIC, Edge, Evaluation, TensorInputs
from torch import Tensor

TRACED = Tensor | int | float | np.number | np.bool_ | SYMBOLIC
"""The operands that a function sees as traced values. Any other reaches it as it is."""

_RECIPES_KEPT = 1024


class _Recipe(NamedTuple):
    """An equation, and how it takes its arguments from operands like those it was traced with."""

    equation: Equation
    places: list[int]
    """Those of its arguments among the traced operands, followed by `captured`."""
    captured: list[Any]
    """What the function captures or spells out. A recipe that is kept has only numbers."""
    whole: list[tuple[int, torch.Size]]
    """Each traced operand whose whole shape the equation depends on, with that shape."""


_recipes: dict[Hashable, _Recipe] = {}


def evaluate(
    evaluation: Evaluation,
    function: Callable[..., Any],
    operands: Sequence[Any],
    identity: tuple[Any, ...] | None = None,
) -> Tensor:
    """Returns the evaluation's result for `function(entry, *operands)`.

    A trace is kept while the function stays the same, or else the values in `identity` do.
    """
    if torch.compiler.is_dynamo_compiling():
        from sparsewave.torch import dynamo  # Importing PyTorch's compiler takes a second.

        return dynamo.evaluate(evaluation, function, operands)
    return evaluation.run(*traced(evaluation, function, operands, identity))


def traced(
    evaluation: Evaluation,
    function: Callable[..., Any],
    operands: Sequence[Any],
    identity: tuple[Any, ...] | None = None,
) -> tuple[Equation, list[Any]]:
    """Returns the function's equation, and the tensors and numbers that are its arguments."""
    operands = evaluation.values, *operands
    given = [
        o.item() if isinstance(o, np.generic) else o for o in operands if isinstance(o, TRACED)
    ]
    key = _key_of(evaluation, identity or (function,), operands)
    recipe = _recipes.get(key)
    if recipe is None or any(given[at].shape != shape for at, shape in recipe.whole):
        recipe = _recipe_of(evaluation, function, operands)
        if key is not None and not any(isinstance(each, Tensor) for each in recipe.captured):
            if len(_recipes) >= _RECIPES_KEPT:
                _recipes.clear()
            _recipes[key] = recipe
    given += recipe.captured
    return recipe.equation, [given[place] for place in recipe.places]


def _recipe_of(
    evaluation: Evaluation, function: Callable[..., Any], operands: Sequence[Any]
) -> _Recipe:
    """Traces the function. The first operand is a matrix's values, or None."""
    inputs = TensorInputs()
    parameters = user.parameters_of("function", function, ("entry",), len(operands) - 1)
    names = "the matrix", *(parameter.name for parameter in parameters)
    values, *others = (
        inputs.add(name, operand) if isinstance(operand, TRACED) else operand
        for name, operand in zip(names, operands, strict=True)
    )
    count = len(inputs.given)
    with pytorch_rules():
        returned = function(Edge(*inputs.coordinates(), values), *others)
        equation, places = inputs.equation(evaluation, returned)
    whole = [(at, inputs.given[at].shape) for at, array in inputs.arrays.items() if array.is_whole]
    captured = inputs.given[count:]
    inputs.release()
    return _Recipe(equation, places, captured, whole)


def _key_of(
    evaluation: Evaluation, identity: tuple[Any, ...], operands: Sequence[Any]
) -> tuple[Any, ...] | None:
    """Returns a key for all that a trace depends on, or None if that cannot be known."""
    if torch.compiler.is_compiling():  # Shapes may be symbols.
        return None
    others = tuple([operand for operand in operands if not isinstance(operand, TRACED)])
    fingerprint = closures.fingerprint((identity, others, evaluation.empty))
    kinds: list[Any] = [
        (operand.dtype, operand.dim(), operand.shape[1:])
        if isinstance(operand, Tensor)
        else type(operand)
        for operand in operands
    ]
    return (
        None if fingerprint is None else (fingerprint, evaluation.over, evaluation.reduce, *kinds)
    )
