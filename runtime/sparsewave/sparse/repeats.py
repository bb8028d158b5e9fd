"""A call like an earlier one goes straight to its launches.

Whatever a call checks and chooses follows from its *signature*: its options, its scalars' types,
and its arrays' traits and alignments. Only whether the output overlaps an input does not.
"""

from collections.abc import Hashable
from typing import Any

from sparsewave.bundle.layouts.segments import WIDEST_ACCESS
from sparsewave.runtime.arguments import Value
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.device_matrix import DeviceMatrix, Operation
from sparsewave.runtime.loaded_plan import queue_key
from sparsewave.sparse.call import Matrix
from sparsewave.sparse.libraries import GLANCES
from sparsewave.sparse.streams import handle_of

Given = tuple[tuple[Any, ...], tuple[Any, ...], Hashable, Any]
"""As the caller gave them: the arrays, with `out` first; the scalars; the options; the stream."""


def repeat(matrix: Matrix, given: Given) -> bool:
    """Whether the work is now enqueued. If not, the usual way does it, or says what is wrong."""
    if not (isinstance(matrix, DeviceMatrix) and matrix.repeats):
        return False
    try:
        signature, contents = _signature(*given)
        lock, bindings, stream, extents = matrix.repeats[signature]
    except (KeyError, TypeError):
        return False
    out = contents[0]
    for place, before, after in extents:
        if before < contents[place] - out < after:
            return False
    with lock:
        for binding in bindings:
            if not binding.launch(contents, stream):
                return False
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
    arrays, scalars, *_ = given
    out, *inputs = used = [*operands.values()][: len(arrays)]
    pairs = zip(arrays, used, strict=True)
    if queue_key(stream) != stream or not all(_passed_through(*pair, stream) for pair in pairs):
        return False
    # A scalar that was not given was worked out from the shapes, so it stays as it is.
    originals = zip(operands, (*arrays, *scalars), strict=True)
    names = [None if original is None else name for name, original in originals]
    extents = [(place, -each.nbytes, out.nbytes) for place, each in enumerate(inputs, start=1)]
    if bound := operation.bind(operands, names, stream):
        matrix.repeats[_signature(*given)[0]] = *bound, stream, extents
    return bound is not None


def _signature(
    arrays: tuple[Any, ...], scalars: tuple[Any, ...], options: Hashable, stream: Any
) -> tuple[Hashable, list[Any]]:
    """And the addresses and scalars. Raises `KeyError` or `TypeError` where there is none."""
    signature: list[object] = [options, stream if stream is None else handle_of(stream)]
    contents = []
    for array in arrays:
        traits, address = GLANCES[type(array)](array)  # type: ignore[misc]
        signature += traits, address % WIDEST_ACCESS
        contents.append(address)
    for scalar in scalars:
        signature.append(type(scalar))
        contents.append(scalar)
    return tuple(signature), contents


def _passed_through(original: Any, used: DeviceArray, stream: int) -> bool:
    """Whether kernels took the array itself, and nothing had to wait for it."""
    glance = GLANCES.get(type(original))
    if glance is None or (seen := glance(original)) is None:
        return False
    traits, address = seen
    # The traits of one element, or of none, say too little: it may be a negated view.
    is_telling = used.nbytes > used.dtype.itemsize
    return is_telling and address == used.address and traits[-1] == stream
