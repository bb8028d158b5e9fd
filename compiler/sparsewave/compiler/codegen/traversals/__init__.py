"""Traversals: which lanes visit which entries of a format, and how they reduce across lanes.

Every traversal computes the same thing. For a reduction or a softmax that is

    out[i, :] = epilogue(i, combine over the stored (i, j) of term(i, j, :))

and for a map it is out[e, :] = term(i, j, :) for each entry e at (i, j). A scatter's term says
itself which element it is for.

A new one is a subclass of `Traversal` in a module of this package. It changes no computation.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

from sparsewave.compiler.codegen.options import LoweringOptions
from sparsewave.compiler.codegen.traversals.traversal import Traversal
from sparsewave.compiler.dialect.compute import Compute
from sparsewave.compiler.dialect.fields import is_integer
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.discovery import named_subclasses

_SETTINGS: dict[object, tuple[str, Callable[[ir.Attribute], bool]]] = {
    bool: ("true or false", lambda attribute: isinstance(attribute, ir.BoolAttr)),
    str: ("a string", lambda attribute: isinstance(attribute, ir.StringAttr)),
}


@functools.cache
def traversals() -> dict[str, type[Traversal]]:
    return named_subclasses(Traversal, __name__)


def traversal_of(op: Compute, options: LoweringOptions) -> Traversal:
    """Returns the traversal that `op` names, with its settings read from the other attributes."""
    name = op.traversal or ("scatter" if op.kind == "scatter" else "thread-per-row")
    if name not in traversals():
        raise op.error(f"has no traversal '{name}'; the choices are {', '.join(traversals())}")
    settings: dict[str, Any] = {"block_size": options.block_size}
    if name == "auto":
        settings["single_launch"] = options.single_launch
    for field in dataclasses.fields(traversals()[name]):
        if (attribute := op.attribute(field.name)) is None:
            continue
        expected, fits = _SETTINGS.get(field.type, ("an integer", is_integer))
        if not fits(attribute):
            raise op.error(f"'{field.name}' must be {expected}, but is {attribute}")
        settings[field.name] = attribute.value
    traversal = traversals()[name](**settings)
    if objection := next(traversal.objections(op, options.wave_size), None):
        raise op.error(f"cannot use the traversal {name}, which {objection}")
    return traversal
