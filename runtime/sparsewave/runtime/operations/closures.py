"""What a user's function reads besides its arguments, so that a trace of it is never stale."""

import builtins
import dis
import functools
import itertools
from collections.abc import Callable, Hashable, Iterator
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

_LIBRARIES = frozenset(("math", "numpy", "scipy", "torch", "ml_dtypes", "operator", "_operator"))
"""Their functions and constants are taken never to change."""
_PURE_BUILTINS = "abs bool enumerate float int isinstance len max min pow range round sum tuple zip"
_PURE = frozenset(getattr(builtins, name) for name in _PURE_BUILTINS.split())
_IMPURE_INSTRUCTIONS = ("IMPORT_NAME", "STORE_GLOBAL", "DELETE_GLOBAL", "STORE_ATTR", "LOAD_NAME")
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
_VARIABLE_OPCODES = frozenset((*dis.haslocal, *dis.hasfree, dis.opmap["LOAD_GLOBAL"]))
_TORCH_DTYPE = "torch", "dtype"
_DEEPEST = 8

KeyOfArray = Callable[[Any], tuple[Any, ...] | None]
"""Returns all that a trace may read of an array, but its elements. None refuses the array."""


class _MayChangeError(Exception):
    """A value can change unseen, as an array or an object with attributes can."""


def fingerprint(values: tuple[Any, ...], key_of_array: KeyOfArray | None = None) -> Hashable | None:
    """Returns a key that is equal only if the values, and the functions among them, act alike.

    Returns None if that cannot be known. Such a function is traced anew for each call.

    With `key_of_array`, a function may also capture arrays, and objects of which it only reads
    attributes, as in `self.slopes[h]`. It cannot then be `frozen`.
    """
    try:
        return tuple([_key_of(value, _DEEPEST, key_of_array) for value in values])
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


def _key_of(value: Any, depth: int, key_of_array: KeyOfArray | None) -> object:
    kind = type(value)
    if value is None or kind is str:
        return value
    if kind is FunctionType and not _is_from_library(value):
        return _key_of_function(value, [], depth, key_of_array)
    if kind is tuple:
        return tuple([_key_of(each, depth, key_of_array) for each in value])
    if _is_library(value):
        return value
    if kind in (int, float, bool) or isinstance(value, np.generic):
        return kind, repr(value)  # By its spelling, since 0.0 equals -0.0 and NaN equals nothing.
    if isinstance(value, np.ufunc | np.dtype) or (kind.__module__, kind.__name__) == _TORCH_DTYPE:
        return value
    if isinstance(value, FunctionType | BuiltinFunctionType | type | type(np.where)) and (
        value in _PURE or _package_of(value.__module__) in _LIBRARIES
    ):
        return value
    if key_of_array is None or not depth:
        raise _MayChangeError
    if kind is MethodType and type(function := value.__func__) is FunctionType:
        if not function.__code__.co_argcount:
            raise _MayChangeError
        bound = [(function.__code__.co_varnames[0], value.__self__)]
        return kind, _key_of_function(function, bound, depth, key_of_array)
    if (key := key_of_array(value)) is None:
        raise _MayChangeError
    return key, _key_of(tuple(vars(value).items()), depth - 1, key_of_array)


def _key_of_function(
    function: FunctionType,
    bound: list[tuple[str, Any]],
    depth: int,
    key_of_array: KeyOfArray | None,
) -> object:
    """`bound` has a method's `self`, under the name that the function has for it."""
    code, scope = function.__code__, function.__globals__
    if not depth or (names := _globals_read(code)) is None or function.__dict__:
        raise _MayChangeError
    variables = [(n, scope[n] if n in scope else function.__builtins__[n]) for n in names]
    if function.__closure__:
        contents = [cell.cell_contents for cell in function.__closure__]
        variables += zip(code.co_freevars, contents, strict=True)
    if key_of_array is None:
        read = [value for _, value in variables]
    else:
        paths = _attributes_read(code)
        read = [_at(v, path) for name, v in variables + bound for path in paths.get(name, ())]
    if function.__defaults__ or function.__kwdefaults__:
        read += [function.__defaults__, tuple((function.__kwdefaults__ or {}).items())]
    return code, *[_key_of(each, depth - 1, key_of_array) for each in read]


def _at(value: Any, path: tuple[str, ...]) -> Any:
    """Follows the attributes, as far as an array or a library."""
    for name in path:
        if hasattr(type(value), "__dlpack__") or _is_library(value):
            break
        # A property runs code, which a key must not do.
        if isinstance(getattr(type(value), name, None), property) or not hasattr(value, name):
            raise _MayChangeError
        value = getattr(value, name)
    return value


def _is_library(value: Any) -> bool:
    return type(value) is ModuleType and _package_of(value.__name__) in _LIBRARIES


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


@functools.lru_cache(1024)
def _attributes_read(code: CodeType) -> dict[str, list[tuple[str, ...]]]:
    """Returns the attributes that follow each variable's uses, as ("a", "b") for `self.a.b`.

    Any other use has the empty path, which stands for the whole value.
    """
    instructions = [each for each in _instructions(code) if each.opname != "EXTENDED_ARG"]
    uses: dict[str, dict[tuple[str, ...], None]] = {}
    for at, instruction in enumerate(instructions):
        if instruction.opcode not in _VARIABLE_OPCODES:
            continue
        loads = itertools.takewhile(lambda i: i.opname in _ATTRIBUTE_LOADS, instructions[at + 1 :])
        # From Python 3.13 on, one instruction may name two variables.
        names = instruction.argval
        *others, last = names if isinstance(names, tuple) else [names]
        for name in others:
            uses.setdefault(name, {})[()] = None
        uses.setdefault(last, {})[tuple(load.argval for load in loads)] = None
    return {name: list(paths) for name, paths in uses.items()}


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)
