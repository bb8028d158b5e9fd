"""Keeps the equations of functions, so that a function is traced again only if it has changed."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

import torch
from sparsewave.runtime.operations import closures, user
from sparsewave.runtime.tracing import Traced
from sparsewave.runtime.tracing.equation import Equation
from sparsewave.runtime.tracing.promotion import pytorch_rules
from sparsewave.torch.tracing import SYMBOLIC, Edge, Evaluation, TensorInputs
from torch import Tensor
from torch.overrides import TorchFunctionMode

TRACED = Tensor | int | float | np.number | np.bool_ | SYMBOLIC
"""The operands that a function sees as traced values. Any other reaches it as it is."""

_RECIPES_KEPT = 1024
_KEYED_METADATA = frozenset(
    [getattr(Tensor, name).__get__ for name in ("dtype", "device", "layout", "shape", "ndim")]
    + [Tensor.dim, Tensor.size, Tensor.numel]
)
"""What a function may ask of a captured tensor, since the answer is part of the recipe's key."""


class _Derived(NamedTuple):
    """An argument that `make` makes of the values at those places."""

    make: Callable[..., Tensor]
    places: list[int]


class _Recipe(NamedTuple):
    """An equation, and how it takes its arguments from operands like those it was traced with.

    A place counts among the traced operands, followed by the tensors that the function captures.
    """

    equation: Equation
    sources: list[Any]
    """For each argument, a `_Derived` or a number that the function captures or spells out."""
    whole: list[tuple[int, torch.Size]]
    """Each traced operand whose whole shape the equation depends on, with that shape."""


_recipes: dict[Hashable, _Recipe] = {}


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
    key, captured = _key_of(evaluation, identity or (function,), operands)
    given += captured
    recipe = _recipes.get(key)
    if recipe is not None and all(given[at].shape == shape for at, shape in recipe.whole):
        return recipe.equation, [_argument(source, given) for source in recipe.sources]

    inputs, equation, places = _trace(evaluation, function, operands)
    if key is not None and inputs.is_repeatable:
        _keep(key, inputs, equation, places, given, len(given) - len(captured))
    arguments = [inputs.given[place] for place in places]
    inputs.release()
    return equation, arguments


def _argument(source: Any, given: list[Any]) -> Any:
    return source.make(*[given[at] for at in source.places]) if type(source) is _Derived else source


def _trace(
    evaluation: Evaluation, function: Callable[..., Any], operands: Sequence[Any]
) -> tuple[TensorInputs, Equation, list[int]]:
    """Returns the inputs, the equation, and its arguments' places among those inputs.

    The first operand is a matrix's values, or None.
    """
    inputs = TensorInputs()
    parameters = user.parameters_of("function", function, ("entry",), len(operands) - 1)
    names = "the matrix", *(parameter.name for parameter in parameters)
    values, *others = (
        inputs.add(name, operand) if isinstance(operand, TRACED) else operand
        for name, operand in zip(names, operands, strict=True)
    )
    with pytorch_rules():
        with _EagerCalls(inputs):
            returned = function(Edge(*inputs.coordinates(), values), *others)
        return inputs, *inputs.equation(evaluation, returned)


class _EagerCalls(TorchFunctionMode):  # type: ignore[misc]
    """Notes a call that PyTorch runs itself, such as `w.item()`, which a kept trace would skip."""

    def __init__(self, inputs: TensorInputs) -> None:
        super().__init__()
        self._inputs = inputs

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        was_repeatable, self._inputs.is_repeatable = self._inputs.is_repeatable, False
        result = function(*args, **(kwargs or {}))
        if isinstance(result, Traced) or function in _KEYED_METADATA:
            self._inputs.is_repeatable = was_repeatable
        return result


def _keep(
    key: Hashable,
    inputs: TensorInputs,
    equation: Equation,
    places: list[int],
    given: list[Any],
    operand_count: int,
) -> None:
    """Keeps a recipe, if each tensor that the equation reads comes from those in `given`."""
    # A captured tensor that is an operand too is taken for captured, since those come last.
    place_of = {id(value): at for at, value in enumerate(given)}
    sources = []
    for place in places:
        if place < operand_count:
            sources.append(_Derived(lambda operand: operand, [place]))
        elif place not in inputs.derivations:
            sources.append(inputs.given[place])
        else:
            make, tensors = inputs.derivations[place]
            if any(id(tensor) not in place_of for tensor in tensors):
                return
            sources.append(_Derived(make, [place_of[id(tensor)] for tensor in tensors]))
    arrays = inputs.arrays.items()
    whole = [(at, given[at].shape) for at, array in arrays if array.is_whole and at < operand_count]
    if len(_recipes) >= _RECIPES_KEPT:
        _recipes.clear()
    _recipes[key] = _Recipe(equation, sources, whole)


def _key_of(
    evaluation: Evaluation, identity: tuple[Any, ...], operands: Sequence[Any]
) -> tuple[Hashable | None, list[Tensor]]:
    """Returns a key for all that a trace depends on, if that can be known, and what it captures."""
    if torch.compiler.is_compiling():  # Shapes may be symbols.
        return None, []
    captured: list[Tensor] = []
    places: dict[int, int] = {}

    def key_of_tensor(tensor: Any) -> tuple[Any, ...] | None:
        if type(tensor) not in (Tensor, torch.nn.Parameter) or tensor.layout != torch.strided:
            return None
        captured.append(tensor)
        # A tensor that is captured twice is one argument, so the key says where it came first.
        first = places.setdefault(id(tensor), len(captured))
        return first, tensor.dtype, tensor.device, tensor.shape

    others = tuple([operand for operand in operands if not isinstance(operand, TRACED)])
    fingerprint = closures.fingerprint((identity, others, evaluation.empty), key_of_tensor)
    if fingerprint is None:
        return None, []
    kinds: list[Any] = [
        (operand.dtype, operand.dim(), operand.shape[1:])
        if isinstance(operand, Tensor)
        else type(operand)
        for operand in operands
    ]
    return (fingerprint, evaluation.over, evaluation.reduce, evaluation.batch, *kinds), captured
