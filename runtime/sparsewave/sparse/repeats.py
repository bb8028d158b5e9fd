"""A call like an earlier one goes straight to its launches.

What a call checks and chooses follows from its *signature*: its arrays' traits and alignments, its
scalars' types, its options and its stream. That leaves whether the output overlaps an input, and
whether a scalar is in range.
"""

from collections.abc import Hashable
from typing import Any

from sparsewave.bundle.layouts.segments import WIDEST_ACCESS
from sparsewave.runtime.arguments import Value
from sparsewave.runtime.arrays import clear
from sparsewave.runtime.device_matrix import DeviceMatrix, Operation
from sparsewave.runtime.loaded_plan import queue_key
from sparsewave.sparse.call import Matrix
from sparsewave.sparse.libraries import GLANCES
from sparsewave.sparse.streams import handle_of

Given = tuple[tuple[Any, ...], tuple[Any, ...], Hashable, Any]
"""As the caller gave them: the arrays, with `out` first; the scalars; the options; the stream."""

_NO_SIGNATURE = (KeyError, TypeError)


def repeat(matrix: Matrix, given: Given) -> bool:
    """Whether the work is now enqueued. If not, the usual way does it, or says what is wrong."""
    if not (isinstance(matrix, DeviceMatrix) and matrix.repeats):
        return False
    try:
        signature, contents = _signature(*given)
        lock, workspace, bindings, stream, extents = matrix.repeats[signature]
    except _NO_SIGNATURE:
        return False
    out = contents[0]
    for place, before, after in extents:
        if before < contents[place] - out < after:
            return False
    with lock:
        try:
            for binding in bindings:
                if not binding.launch(contents, stream):
                    return False
        except BaseException:
            clear(workspace, stream)
            raise
    return True


def launch(
    matrix: DeviceMatrix, operation: Operation, given: Given, stream: int, **operands: Value
) -> None:
    """The usual way's last step. `operands` are what became of `given`, in its order."""
    if not (_remember(matrix, operation, given, stream, operands) and repeat(matrix, given)):
        operation(operands, stream)


def _remember(
    matrix: DeviceMatrix, operation: Operation, given: Given, stream: int, operands: dict[str, Any]
) -> bool:
    """Only if kernels took the arrays themselves, and those are now ordered by `stream` alone."""
    arrays, scalars, *_ = given
    try:
        signature, contents = _signature(*given)  # Read once, since threads may share an array.
        if signature in matrix.repeats:
            return True
    except _NO_SIGNATURE:
        return False
    out, *inputs = used = [*operands.values()][: len(arrays)]
    if queue_key(stream) != stream or any(
        address != array.address or traits[-1] != stream
        for array, traits, address in zip(used, signature, contents, strict=False)
    ):
        return False
    # A scalar that was not given was worked out from the shapes, so it stays as it is.
    originals = zip(operands, (*arrays, *scalars), strict=True)
    names = [None if original is None else name for name, original in originals]
    extents = [(place, -each.nbytes, out.nbytes) for place, each in enumerate(inputs, start=1)]
    if bound := operation.bind(operands, names, stream):
        matrix.repeats[signature] = *bound, stream, extents
    return bound is not None


def _signature(
    arrays: tuple[Any, ...], scalars: tuple[Any, ...], options: Hashable, stream: Any
) -> tuple[tuple[Any, ...], list[Any]]:
    """It starts with each array's traits. With it come the addresses and the scalars."""
    signature: list[object] = []
    contents, alignments = [], 0
    for array in arrays:
        traits, address = GLANCES[type(array)](array)  # type: ignore[misc]
        signature.append(traits)
        contents.append(address)
        alignments = alignments * WIDEST_ACCESS + address % WIDEST_ACCESS
    for scalar in scalars:
        signature.append(type(scalar))
        contents.append(scalar)
    signature += alignments, options, stream if stream is None else handle_of(stream)
    return tuple(signature), contents
