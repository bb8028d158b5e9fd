"""The root of every error that is the input's or the machine's fault, not SparseWave's."""

import sys
import warnings


class SparseWaveError(Exception):
    """An error whose message is complete: a tool prints it without a traceback."""


class InputError(SparseWaveError, ValueError):
    """An argument, an array or a file holds something that cannot be used."""


def warn(message: str) -> None:
    """Warns at the line that called the library."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("sparsewave."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
