"""What a user's function reads besides its arguments, so that a trace of it is never stale."""

import builtins
import dis
import functools
from collections.abc import Callable, Hashable, Iterator
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

_LIBRARIES = frozenset(("math", "numpy", "scipy", "torch", "ml_dtypes", "operator", "_operator"))
"""Their functions and constants are taken never to change."""
_PURE_BUILTINS = "abs bool enumerate float int isinstance len max min pow range round sum tuple zip"
_PURE = frozenset(getattr(builtins, name) for name in _PURE_BUILTINS.split())
_IMPURE_INSTRUCTIONS = ("IMPORT_NAME", "STORE_GLOBAL", "DELETE_GLOBAL", "STORE_ATTR", "LOAD_NAME")
_DEEPEST = 8


class _MayChangeError(Exception):
    """A value can change unseen, as an array or an object with attributes can."""


def fingerprint(values: tuple[Any, ...]) -> Hashable | None:
    """Returns a key that is equal only if the values, and the functions among them, act alike.

    Returns None if that cannot be known. Such a function is traced anew for each call.
    """
    try:
        return tuple([_key_of(value, _DEEPEST) for value in values])
    except (_MayChangeError, KeyError, ValueError):  # The others mean that a name is unbound.
        return None


def frozen(value: Any) -> Any:
    """Returns a value that has a fingerprint, with its functions' captured values fixed as now.

    A kept function is traced again for new types and shapes, on behalf of all that had its key.
    """
    if type(value) is tuple:
        return tuple(map(frozen, value))
    if type(value) is not FunctionType or _is_from_library(value):
        return value
    code, scope = value.__code__, value.__globals__
    names = [name for name in _globals_read(code) or () if name in scope]
    fixed = {"__name__": scope.get("__name__", "")} | {name: frozen(scope[name]) for name in names}
    closure = tuple(CellType(frozen(cell.cell_contents)) for cell in value.__closure__ or ())
    copy = FunctionType(code, fixed, None, frozen(value.__defaults__), closure)
    copy.__kwdefaults__ = {name: frozen(v) for name, v in (value.__kwdefaults__ or {}).items()}
    return copy


def with_arrays_replaced(
    function: Callable[..., Any], replace: Callable[[str, Any], Any]
) -> Callable[..., Any] | None:
    """Returns a copy of `function` that sees `replace(name, array)` for each array it captures.

    Returns None if it captures none.
    """
    if not isinstance(function, FunctionType):
        return None
    code, cells = function.__code__, function.__closure__ or ()
    names = [name for name in _globals_read(code) or () if name in function.__globals__]
    scope = {name: function.__globals__[name] for name in names}
    closed = {name: cell.cell_contents for name, cell in zip(code.co_freevars, cells, strict=True)}
    seen = (scope | closed).items()
    if not (arrays := {n: replace(n, v) for n, v in seen if hasattr(type(v), "__dlpack__")}):
        return None
    closure = tuple(CellType(arrays.get(name, value)) for name, value in closed.items())
    copy = FunctionType(code, function.__globals__ | arrays, None, function.__defaults__, closure)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def _key_of(value: Any, depth: int) -> object:
    kind = type(value)
    if value is None or kind is str:
        return value
    if kind is FunctionType and not _is_from_library(value):
        if not depth or (names := _globals_read(value.__code__)) is None or value.__dict__:
            raise _MayChangeError
        scope = value.__globals__
        read = [scope[name] if name in scope else value.__builtins__[name] for name in names]
        if value.__closure__:
            read += [cell.cell_contents for cell in value.__closure__]
        if value.__defaults__ or value.__kwdefaults__:
            read += [value.__defaults__, tuple((value.__kwdefaults__ or {}).items())]
        return value.__code__, *[_key_of(each, depth - 1) for each in read]
    if kind is tuple:
        return tuple([_key_of(each, depth) for each in value])
    if kind is ModuleType and _package_of(value.__name__) in _LIBRARIES:
        return value
    if kind in (int, float, bool) or isinstance(value, np.generic):
        return kind, repr(value)  # By its spelling, since 0.0 equals -0.0 and NaN equals nothing.
    if isinstance(value, np.ufunc | np.dtype) or (kind.__module__, kind.__name__) == (
        "torch",
        "dtype",
    ):
        return value
    if isinstance(value, FunctionType | BuiltinFunctionType | type | type(np.where)) and (
        value in _PURE or _package_of(value.__module__) in _LIBRARIES
    ):
        return value
    raise _MayChangeError


def _is_from_library(function: Any) -> bool:
    """Checks both homes of a function, since `functools.wraps` gives a wrapper another's module."""
    return (
        _package_of(function.__module__) in _LIBRARIES
        and _package_of(function.__globals__.get("__name__")) in _LIBRARIES
    )


@functools.cache
def _package_of(module: str | None) -> str:
    return (module or "").partition(".")[0]


@functools.lru_cache(1024)
def _globals_read(code: CodeType) -> tuple[str, ...] | None:
    """Returns None if the code imports or stores, which a cached trace would not do again."""
    instructions = list(_instructions(code))
    if any(each.opname in _IMPURE_INSTRUCTIONS for each in instructions):
        return None
    if any(
        each.opname == "STORE_DEREF" and each.argval in code.co_freevars for each in instructions
    ):
        return None
    return tuple(
        dict.fromkeys(each.argval for each in instructions if each.opname == "LOAD_GLOBAL")
    )


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)
