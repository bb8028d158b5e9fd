"""The operations that users write, as a function of one entry."""

import inspect
import numbers
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from sparsewave.bundle.errors import InputError
from sparsewave.runtime.operations import closures
from sparsewave.runtime.operations.operation import Parameter, SparseOperation
from sparsewave.runtime.operations.reductions import REDUCTIONS
from sparsewave.runtime.tracing import Traced, TraceError, Tracer, functions
from sparsewave.runtime.tracing.errors import HostIndexError
from sparsewave.runtime.tracing.promotion import Type

Function = Callable[..., Any]

_OPERATIONS_KEPT = 1024
_operations: dict[Hashable, SparseOperation] = {}


def aggregation(
    function: Function, count: int, reduce: str, empty: Any, epilogue: Function | None
) -> SparseOperation:
    """Returns the operation that reduces `function(entry, *operands)`, for `count` operands."""
    key = closures.fingerprint((function, reduce, empty, epilogue))
    if operation := _operations.get((key, count)):
        return operation
    if not isinstance(reduce, str) or reduce not in REDUCTIONS:
        raise InputError(
            f"reduce must be one of {', '.join(map(repr, REDUCTIONS))}, not {reduce!r}"
        )
    if not isinstance(empty, numbers.Real | np.bool_ | None):
        raise InputError(f"empty must be a real number or a boolean, not {empty!r}")
    if epilogue is not None:
        check_epilogue(epilogue, count)
    if key is not None:
        function, epilogue = closures.frozen((function, epilogue))

    def define(tracer: Tracer, *operands: Traced) -> Traced:
        total = REDUCTIONS[reduce](tracer, _call(tracer, function, tracer.entry, *operands))
        if empty is not None:
            total = functions.where(tracer.row_length == 0, empty, total)
        if epilogue is None:
            return total
        return _result(tracer, _call(tracer, epilogue, total, tracer.entry.row, *operands))

    parameters = parameters_of("function", function, ("entry",), count)
    return _kept(
        key, count, SparseOperation("aggregate", define, parameters, is_repeatable=key is not None)
    )


def entry_map(function: Function, count: int) -> SparseOperation:
    """Returns the operation that gives each entry the value `function(entry, *operands)`."""
    key = closures.fingerprint((function,))
    if operation := _operations.get((key, count)):
        return operation
    if key is not None:
        function = closures.frozen(function)

    def define(tracer: Tracer, *operands: Traced) -> Traced:
        value = _result(tracer, _call(tracer, function, tracer.entry, *operands))
        if value.shape:
            raise TraceError(
                f"a matrix holds one number for each entry, but the function returns the shape "
                f"{value.shape}. To add those up, use .sum(-1)"
            )
        # A matrix holds floats. Its own type holds booleans and Python's numbers, as in NumPy.
        is_untyped = value.type.element == "i1" or (value.type.is_weak and value.type.is_float)
        return value.to_type(Type(tracer.types.value) if is_untyped else value.type.as_float())

    parameters = parameters_of("function", function, ("entry",), count)
    operation = SparseOperation(
        "map_entries", define, parameters, is_map=True, is_repeatable=key is not None
    )
    return _kept(key, count, operation)


def check_epilogue(epilogue: Function, count: int) -> None:
    parameters_of("epilogue", epilogue, ("total", "row"), count)


def _call(tracer: Tracer, function: Function, *arguments: Any) -> Any:
    """Calls the function. If it indexes a captured array, calls it again with those traced."""
    try:
        return function(*arguments)
    except (HostIndexError, IndexError, TypeError):
        if (rebound := closures.with_arrays_replaced(function, tracer.inputs.capture)) is None:
            raise
    return rebound(*arguments)


def _result(tracer: Tracer, value: Any) -> Traced:
    if isinstance(value, tuple):
        raise TraceError("one value is needed, but a tuple was returned")
    return tracer.inputs.lift(value)


def parameters_of(
    role: str, function: Function, leading: tuple[str, ...], count: int
) -> tuple[Parameter, ...]:
    """Checks that the function takes `count` operands after `leading`, and returns their names."""
    if not callable(function):
        raise InputError(f"{role} must be callable, not a {type(function).__name__}")
    try:
        bound = inspect.signature(function).bind(*leading, *range(count)).arguments
    except ValueError:  # It is a builtin that has no signature.
        bound = {}
    except TypeError as error:
        takes = ", ".join([*leading, f"{count} operand{'s' * (count != 1)}"])
        raise InputError(
            f"{role} is called with ({takes}), which it does not take: {error}"
        ) from None
    names = {at: name for name, at in bound.items() if isinstance(at, int)}
    return tuple(Parameter(names.get(at, f"operands[{at}]")) for at in range(count))


def _kept(key: Hashable, count: int, operation: SparseOperation) -> SparseOperation:
    if key is not None:
        if len(_operations) >= _OPERATIONS_KEPT:
            _operations.clear()
        _operations[key, count] = operation
    return operation
