"""The root of every error that is the input's or the machine's fault, not SparseWave's."""


class SparseWaveError(Exception):
    """An error whose message is complete: a tool prints it without a traceback."""


class InputError(SparseWaveError, ValueError):
    """An argument, an array or a file holds something that cannot be used."""
