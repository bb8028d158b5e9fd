"""Builds a shared library whose every function calls back into Python."""

import ctypes
import inspect
import subprocess
import traceback

_WORDS = 11
"""Every driver function takes integers and pointers only, and at most this many."""
_DISPATCH = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.POINTER(ctypes.c_uint64))
_UNKNOWN_ERROR = 999


class Refusal(Exception):
    """Makes a function return this status."""


def load_library(folder, soname, functions):
    """Loads `functions`, by C name, as the library that later `dlopen(soname)` calls find.

    A parameter annotated `int` is 32 bits wide. Keep the result alive.
    """

    @_DISPATCH
    def dispatch(name, words):
        function = functions[name.decode()]
        parameters = inspect.signature(function).parameters.values()
        arguments = [
            words[i] & 0xFFFFFFFF if parameter.annotation is int else words[i]
            for i, parameter in enumerate(parameters)
        ]
        try:
            function(*arguments)
        except Refusal as refusal:
            return refusal.args[0]
        except Exception:  # noqa: BLE001 (ctypes would swallow it and report success)
            traceback.print_exc()
            return _UNKNOWN_ERROR
        return 0

    words = [f"word{i}" for i in range(_WORDS)]
    source = "int (*dispatch)(const char *, long *);\n" + "".join(
        f"int {name}(long {', long '.join(words)}) "
        f'{{ return dispatch("{name}", (long[]){{{", ".join(words)}}}); }}\n'
        for name in functions
    )
    path = folder / soname
    command = ["cc", "-shared", "-fPIC", f"-Wl,-soname,{soname}", "-o", path, "-x", "c", "-"]
    subprocess.run(command, input=source, text=True, check=True)
    library = ctypes.CDLL(str(path))
    ctypes.c_void_p.in_dll(library, "dispatch").value = ctypes.cast(dispatch, ctypes.c_void_p).value
    library.callback = dispatch
    return library


def put(address, value, kind=ctypes.c_uint64):
    kind.from_address(address).value = value


def words_at(address, count):
    return (ctypes.c_uint64 * count).from_address(address)[:]
