"""The error for a function that cannot be traced."""

import linecache
import sys

from sparsewave.bundle.errors import InputError

_LIBRARIES = ("sparsewave", "numpy", "scipy", "torch")


class TraceError(InputError):
    """Its message ends with the line of the user's code that was running."""

    def __init__(self, problem: str) -> None:
        frame = sys._getframe()
        while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
            frame = frame.f_back
        path, number = frame.f_code.co_filename, frame.f_lineno
        line = linecache.getline(path, number).strip()
        super().__init__(f"{problem}\n  at {path}:{number}{line and ': '}{line}")


class HostIndexError(TraceError):
    """A traced value was given to NumPy or to a list, perhaps as an index."""
