"""Turns a function into a routine, which the runtime calls by the function's name.

@routine
def expand(grid: Grid, offsets: Integers, rows: Integers) -> None:
    with grid.threads(rows.size()) as at:
        rows[at] = offsets.last_at_most(at)
"""

import inspect
from collections.abc import Callable
from typing import TypeVar

from sparsewave.compiler.codegen.lowering import lower
from sparsewave.compiler.codegen.options import LoweringOptions
from sparsewave.compiler.dialect.routine import CallRoutine
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder.arrays import Array

BLOCK_SIZE = 256

Function = TypeVar("Function", bound=Callable[..., None])
_ROUTINES: dict[str, Callable[..., None]] = {}


def routine(function: Function) -> Function:
    """Registers a function of a `Grid` and of arguments, each a `Value` or a kind of `Array`."""
    if _ROUTINES.setdefault(function.__name__, function) is not function:
        raise TypeError(f"two routines are named '{function.__name__}'")
    return function


@lower.register
def _call(op: CallRoutine, options: LoweringOptions) -> None:
    if (function := _ROUTINES.get(op.routine or "")) is None:
        raise op.error(f"calls '{op.routine}', which is not a routine")
    _, *parameters = inspect.signature(function).parameters.values()
    kinds = {parameter.name: parameter.annotation for parameter in parameters}
    given = dict(zip((op.parameters or "").split(), op.arguments, strict=False))
    if given.keys() != kinds.keys() or len(given) != len(op.arguments):
        raise op.error(f"must have the parameters '{' '.join(kinds)}', and an argument for each")
    for name, value in given.items():
        if issubclass(kinds[name], Array) != isinstance(value.type, ir.MemRefType):
            raise op.error(f"cannot take {value.type} as '{name}'")
    arguments = {name: kinds[name](value.handle) for name, value in given.items()}
    function(options.grid(op, BLOCK_SIZE), **arguments)
