"""Python functions that compiled code calls."""

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from sparsewave.runner.process import Guard

POINTER = ctypes.c_uint64
SIZE = ctypes.c_int64


@dataclass(frozen=True)
class Callback:
    function: Callable[..., object]
    parameters: Sequence[Any] = ()
    result: Any = None

    def native(self, guard: Guard) -> Any:
        """A C function, which lives as long as the returned object."""

        def guarded(*arguments: Any) -> object:
            with guard():
                return self.function(*arguments)

        return ctypes.CFUNCTYPE(self.result, *self.parameters)(guarded)
