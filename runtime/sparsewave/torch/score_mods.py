"""Traces a `score_mod`. It is written for one head, and may index the tensors that it captures."""

import math
from functools import cached_property
from typing import Any

from sparsewave.bundle.computation import Expression
from sparsewave.bundle.computation.expression import axis, cast, load
from sparsewave.runtime.tracing import Traced, TraceError, axes
from sparsewave.runtime.tracing.functions import where
from sparsewave.runtime.tracing.promotion import INTEGERS, Type
from sparsewave.torch.tracing import TensorInputs, inputs_of, type_of
from torch import Tensor

_HEAD = -100
"""The axis of the heads while it is hidden. No value has so many axes of its own."""


def one_head(scores: Any, b: Any, h: Any, extents: tuple[int, int]) -> tuple[Any, ...]:
    """Returns the first three as scalars, given one of each for every head of the batch.

    b and h count up to `extents`. `all_heads` must follow.
    """
    if isinstance(scores, Tensor):  # Dynamo is recording.
        return tuple(each.new_empty(()) for each in (scores, b, h))
    inputs = inputs_of(scores)
    numbers = [_HeadNumber(inputs, *pair) for pair in zip((b, h), extents, strict=True)]
    inputs.on_capture = lambda tensor: _Table(inputs, tensor, ())
    return _hidden(scores), *numbers


def all_heads(score: Any, scores: Any) -> Any:
    """Returns what a `score_mod` gave, for every head. An index out of range makes it NaN."""
    if isinstance(scores, Tensor):
        return scores + score
    inputs = inputs_of(scores)
    score = inputs.lift(score)
    if math.prod(score.shape) != 1:
        raise TraceError(f"score_mod must return one number, not the shape {score.shape}")
    is_typed = score.type.is_float and not score.type.is_weak
    score = score.sum().to_type(score.type if is_typed else scores.type)
    for is_in_range in inputs.range_checks:
        score = where(is_in_range, score, math.nan)
    inputs.on_capture = None
    expression = axes.substituted(score.expression, {_HEAD: axis(-1)})
    return Traced(expression, scores.shape, score.type, score.lift)


def _hidden(value: Traced) -> Traced:
    """Returns a value without its first axis, which runs over the heads."""
    expression = axes.substituted(value.expression, {-value.ndim: axis(_HEAD)})
    return Traced(expression, value.shape[1:], value.type, value.lift)


class _HeadNumber(Traced):
    """b or h. A tensor that only these index is looked up once, ahead of the kernel."""

    def __init__(self, inputs: TensorInputs, numbers: Tensor | Traced, extent: int) -> None:
        array = inputs.lift(numbers)
        super().__init__(_hidden(array).expression, (), array.type, array.lift)
        self.tensor = next(inputs.given[at] for at, each in inputs.arrays.items() if each is array)
        self.extent = extent


class _Table(Traced):
    """A captured tensor, with the indices of its first axes. It is read when it is first used."""

    def __init__(self, inputs: TensorInputs, tensor: Tensor, indices: tuple[Any, ...]) -> None:
        self._inputs, self._tensor, self._indices = inputs, tensor, indices
        self._shape, self.lift = tensor.shape[len(indices) :], inputs.lift
        self.type = type_of("a captured tensor", tensor)

    @property
    def shape(self) -> axes.Shape:
        return tuple(map(int, self._shape))

    @cached_property
    def expression(self) -> Expression:
        tensor, indices = self._tensor, self._indices
        if not indices:
            return self._inputs.tensor(tensor).expression
        if not all(isinstance(index, _HeadNumber) for index in indices):
            return self._gathered()
        if any(i.extent > size for i, size in zip(indices, tensor.shape, strict=False)):
            extents = tuple(index.extent for index in indices)
            raise TraceError(f"b and h need {extents} of a tensor of shape {tuple(tensor.shape)}")
        numbers = [index.tensor for index in indices]
        return _hidden(self._inputs.derived(lambda t, *at: t[at], tensor, *numbers)).expression

    def __getitem__(self, index: Any) -> Traced:
        first, *rest = index if isinstance(index, tuple) and index else [index]
        if first is None or first is ... or isinstance(first, slice):
            return super().__getitem__(index)
        first = self.lift(first)
        if not self.ndim or first.ndim or first.type.element not in INTEGERS:
            raise TraceError("a captured tensor takes one integer as an index for each of its axes")
        table = _Table(self._inputs, self._tensor, (*self._indices, first))
        return table[*rest] if rest else table

    def _gathered(self) -> Expression:
        """Returns a load whose address is in range, whatever the indices are."""
        inputs, count = self._inputs, len(self._indices)
        if not self._tensor.numel():
            raise TraceError("score_mod indexes a tensor that is empty")
        row = self.lift(0)
        for given, size in zip(self._indices, self._tensor.shape, strict=False):
            index, extent = given.to_type(Type("i64")), inputs.add("an extent", size)
            inputs.range_checks.append(is_in_range := (index >= -extent) & (index < extent))
            row = row * extent + where(is_in_range, where(index < 0, index + extent, index), 0)
        place = len(inputs.given)
        inputs.derived(lambda tensor: tensor.flatten(0, count - 1), self._tensor)
        inputs.tables.add(place)
        indices = [cast(row.expression, "index"), *axes.trailing(self.ndim)]
        return cast(load(str(place), self.type.element, indices), self.type.arithmetic)
