"""Derives the gradients of an equation. They are equations too, which compute the terms again.

An array's gradient is a sum over the entries that read it: over each row if the row indexes the
array, over each column if the column does, and over nothing if the entry's number does.
"""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from sparsewave.bundle.computation import Expression
from sparsewave.bundle.computation.expression import ENTRY, axis, cast, load, nodes_of
from sparsewave.bundle.elements import element_of
from sparsewave.bundle.errors import InputError
from sparsewave.runtime.operations.equations import trace_of
from sparsewave.runtime.tracing import Traced, axes
from sparsewave.runtime.tracing.derivatives import adjoints, literal, scalar
from sparsewave.runtime.tracing.equation import (
    ENTRIES,
    ROWS,
    Equation,
    EquationArgument,
    EquationTerm,
)
from sparsewave.runtime.tracing.functions import astype, minimum, where
from sparsewave.runtime.tracing.inputs import COORDINATES
from sparsewave.runtime.tracing.promotion import Type


class Destination(NamedTuple):
    """Where a result of a backward pass belongs."""

    place: int
    """That of the array to whose gradient it adds."""
    is_whole: bool
    """Whether the array is used whole, so that the result is still to be summed over the rows."""


class BackwardPass(NamedTuple):
    """One launch of a gradient. A table's has a second result: the rows that the first adds to."""

    equation: Equation
    places: list[int]
    """Those of its arguments, among the forward equation's arguments and then the *extras*.

    The extras are the forward outputs' cotangents, the outputs, and for a softmax the sum of the
    result times its cotangent, in the shape of the scores.
    """
    destinations: list[Destination]


class _Part(NamedTuple):
    """Some of an array's gradient."""

    destination: Destination
    over: int
    shape: axes.Shape
    table_row: EquationTerm | None


@lru_cache(1024)
def backward_passes(equation: Equation, needed: tuple[int, ...]) -> list[BackwardPass]:
    """Returns the launches that give the gradients of the arrays at the places `needed`."""
    extras = _extras(equation)
    arguments = (*equation.arguments, *extras)
    shapes = {str(place): argument.shape for place, argument in enumerate(arguments)}
    loaded = [_loaded(at, extra) for at, extra in enumerate(extras, len(equation.arguments))]
    parts: dict[_Part, Traced] = {}
    for term, seed in _seeds(equation, loaded):
        for node, adjoint in adjoints(term, seed, shapes):
            if int(str(node.detail)) in needed:
                part, value = _part_of(node, adjoint, arguments, term.shape)
                parts[part] = parts[part] + value if part in parts else value

    passes = []
    has_entries = equation.reduce is not None or equation.over == ENTRIES
    for group in _fused(parts):
        terms = [
            EquationTerm(parts[part].expression, part.shape, _element_of(part, arguments))
            for part in group
        ]
        _, over, _, table_row = group[0]
        gradient = Equation(
            (*terms, table_row) if table_row else tuple(terms),
            arguments,
            over,
            "sum" if has_entries and over != ENTRIES else None,
            # A softmax's statistics depend on the arguments, but the gradient reads them as data.
            has_derivative=equation.reduce != "softmax",
            batch=(math.prod(equation.batch),) if equation.batch else (),
        )
        passes.append(BackwardPass(*gradient.pruned(), [part.destination for part in group]))
    return passes


def _extras(equation: Equation) -> list[EquationArgument]:
    outputs = [
        EquationArgument("output", element_of(dtype), (-1, *row_shape), (equation.over,))
        for _, _, row_shape, dtype in trace_of(equation).results
    ]
    cotangents = [output._replace(name="gradient") for output in outputs]
    return [*cotangents, *outputs, *outputs[-1:] * (equation.reduce == "softmax")]


def _loaded(place: int, argument: EquationArgument) -> Traced:
    _, element, (_, *row_shape), (coordinate,), _ = argument
    indices = [COORDINATES[coordinate], *axes.trailing(len(row_shape))]
    value = scalar(load(str(place), str(element), indices))
    return Traced(value.expression, tuple(row_shape), value.type, literal)


def _seeds(equation: Equation, extras: Sequence[Traced]) -> list[tuple[Traced, Traced]]:
    """Returns each term of floats with its adjoint."""
    terms = [term.traced(literal) for term in equation.terms]
    first, cotangent = terms[0], extras[0]

    def padded(statistic: Traced) -> Traced:
        return statistic[..., None] if statistic.ndim < cotangent.ndim else statistic

    if not first.type.is_float:
        return []
    if equation.reduce == "mean":
        return [(first, cotangent * padded(extras[-1]))]
    if equation.reduce in ("max", "min"):
        number = astype(scalar(cast(ENTRY, "i64")), np.int32)
        return [(first, where(extras[-1] == number, cotangent, 0))]
    if equation.reduce == "softmax":
        # With the weights P, dMessage = P * dO and dScore = P * (dO . message - dO . O).
        (score, message), (peak, inverse, mean) = terms, extras[-3:]
        # The score is summed in another order than its peak was, so it may round to above that.
        P = (minimum(score, peak) - peak).exp() * inverse
        dP = (cotangent * message).sum(-1) if score.ndim < message.ndim else cotangent * message
        return [(score, P * (dP - mean)), (message, padded(P) * cotangent)]
    if equation.reduce not in (None, "sum") and cotangent.type.is_float:
        raise InputError(f'reduce="{equation.reduce}" has no gradient')
    return [pair for pair in zip(terms, extras, strict=False) if pair[0].type.is_float]


def _part_of(
    node: Expression, adjoint: Traced, arguments: Sequence[EquationArgument], term_shape: axes.Shape
) -> tuple[_Part, Traced]:
    """Returns the part that a load's adjoint adds to, and the adjoint in that part's axes."""
    place, first = int(str(node.detail)), node.operands[0]
    argument, table_row = arguments[place], None
    is_whole = first not in COORDINATES and not argument.is_table
    shape = argument.shape if is_whole else argument.shape[1:]
    moves = {
        int(index.detail or 0): own
        for index, own in zip(node.operands[::-1], axes.trailing(len(shape))[::-1], strict=False)
        if index.operator == "axis"
    }
    if argument.is_table:  # Its row may depend on the head, which is then a further axis.
        head = [int(number or 0) for number in first.free_axes]
        heads = tuple(term_shape[number] for number in head)
        row = axes.substituted(cast(first, "i64"), dict.fromkeys(head, axis(-1)))
        shape, table_row = (*heads, *shape), EquationTerm(row, heads, "i64")
        moves |= dict.fromkeys(head, axis(-len(shape)))
    used = [at for at, coordinate in enumerate(COORDINATES) if coordinate in nodes_of([first])]
    over = ENTRIES if len(used) > 1 else max(used, default=ROWS)
    part = _Part(Destination(place, is_whole), over, shape, table_row)
    return part, scalar(axes.substituted(adjoint.expression, moves))


def _element_of(part: _Part, arguments: Sequence[EquationArgument]) -> str:
    """Returns the type in which a part is stored. One that is summed further stays wide."""
    element = str(arguments[part.destination.place].element)
    return Type(element).arithmetic if part.destination.is_whole or part.table_row else element


def _fused(parts: dict[_Part, Traced]) -> Iterator[list[_Part]]:
    """Groups the parts that share a launch: those of one shape, and those that have its heads."""
    groups: dict[tuple[int, Type, axes.Shape], list[_Part]] = {}
    for part in sorted(parts, key=lambda part: -len(part.shape)):
        if part.table_row:
            yield [part]
            continue
        kind = part.over, parts[part].type
        wider = (key for key in groups if key[:2] == kind and part.shape == key[2][:1] != ())
        groups.setdefault(next(wider, (*kind, part.shape)), []).append(part)
    yield from groups.values()
