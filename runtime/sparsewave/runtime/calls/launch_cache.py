"""A call like an earlier one goes straight to its launches.

What a call checks and chooses follows from its *signature*: the operation, its arrays' metadata and
alignments, its other arguments' types, its options and its stream. So a cached launch checks only
that no output overlaps an input, and that each scalar is in range.
"""

from typing import Any, NamedTuple

from sparsewave.bundle.formats.tiling import WIDEST_ACCESS
from sparsewave.bundle.formulas import Formula
from sparsewave.runtime.arrays import DeviceArray, Layout
from sparsewave.runtime.arrays.interop import METADATA_READERS
from sparsewave.runtime.arrays.streams import handle_of
from sparsewave.runtime.execution.arguments import Operands
from sparsewave.runtime.execution.loaded_plan import Binding, LoadedPlan
from sparsewave.runtime.execution.queues import PER_THREAD_STREAM, Queue
from sparsewave.runtime.operations.operation import SparseOperation
from sparsewave.runtime.patterns.matrix import Matrix
from sparsewave.runtime.tracing import Trace

_ENTRIES_KEPT = 256
_NO_SIGNATURE = (KeyError, TypeError)


class _Entry(NamedTuple):
    binding: Binding
    new_output: Layout | None
    """The layout of the first output, if the caller gives none and it must be allocated."""
    overlaps: list[tuple[int, int, int, int]]
    """Two indices into the contents, and the address differences at which those arrays overlap."""


def launch(
    matrix: Matrix, operation: SparseOperation, arguments: tuple[Any, ...], choice: Any, stream: Any
) -> Any:
    """Returns the first output if the work is now enqueued. If not, `call.run` goes on."""
    try:
        signature, contents = _signature(operation, arguments, choice, stream)
        binding, new_output, overlaps = matrix.history.launches[signature]
    except _NO_SIGNATURE:
        return None
    out = arguments[0]
    if new_output:
        if contents[-1] != 0:
            return None
        out = DeviceArray.allocate(new_output)
        out.stream, contents[0] = binding.stream, out.address
    contents += matrix.addresses
    for one, other, before, after in overlaps:
        if before < contents[other] - contents[one] < after:
            return None
    return out if binding.launch(contents) else None


def remember(
    matrix: Matrix,
    given: tuple[SparseOperation, tuple[Any, ...], Any, Any],
    trace: Trace,
    operands: Operands,
    loaded: LoadedPlan,
    queue: Queue,
) -> None:
    """Caches a call's launches, if it copied no array and all of them are on `queue`'s stream."""
    operation, arguments, *_ = given
    if not operation.is_repeatable or trace.captured or queue.stream == PER_THREAD_STREAM:
        return
    try:
        signature, contents = _signature(*given)  # Read once, since threads may share an array.
        if signature in matrix.history.launches:
            return
    except _NO_SIGNATURE:
        return
    outputs = {result.name: at for at, result in enumerate(trace.results)}
    places = {name: len(outputs) + at for name, at in trace.places.items()} | outputs
    places |= {"alpha": len(arguments) - 2, "beta": len(arguments) - 1}
    arrays = {
        at: operands[name] for name, at in places.items() if isinstance(operands[name], DeviceArray)
    }
    new_output = arrays.pop(0).layout if arguments[0] is None else None
    on_device = [at for at, each in enumerate(arguments) if type(each) in METADATA_READERS]
    if (
        any(at not in on_device or contents[at] != array.address for at, array in arrays.items())
        or any(signature[at][-1] != queue.stream for at in on_device)
        or any(
            hasattr(each, "__dlpack__") for at, each in enumerate(arguments) if at not in on_device
        )
        or (new_output and not on_device and not operation.is_map)
    ):
        return
    own = {name: len(arguments) + at for at, name in enumerate(matrix.arrays)}
    places, arrays = places | own, arrays | {at: operands[name] for name, at in own.items()}
    free: dict[Formula, int] = {
        ("address" if isinstance(operands[name], DeviceArray) else "scalar", name): at
        for name, at in places.items()
    }
    if (binding := loaded.bind(operands, free, len(arguments) + len(own), queue)) is None:
        return
    overlaps = [
        (at, other, *_overlapping_distances(arrays[at], arrays[other]))
        for at in arrays.keys() & outputs.values()
        for other in arrays.keys() - {at}
    ]
    if len(matrix.history.launches) >= _ENTRIES_KEPT:
        matrix.history.launches.clear()
    matrix.history.launches[signature] = _Entry(binding, new_output, overlaps)


def _overlapping_distances(one: DeviceArray, other: DeviceArray) -> tuple[int, int]:
    """Returns the differences of the two addresses between which such arrays overlap."""
    (low, high), (other_low, other_high) = one.open_bounds(), other.open_bounds()
    distance = other.address - one.address
    return distance + low - other_high, distance + high - other_low


def _signature(
    operation: SparseOperation, arguments: tuple[Any, ...], choice: Any, stream: Any
) -> tuple[tuple[Any, ...], list[Any]]:
    """Returns the signature, which starts with a part for each argument, and the *contents*.

    Those are each array's address, and each other argument itself.
    """
    signature: list[object] = []
    contents, alignments = [], 0
    for argument in arguments:
        if (kind := type(argument)) in METADATA_READERS:
            metadata, address = METADATA_READERS[kind](argument)  # type: ignore[misc]
            signature.append(metadata)
            contents.append(address)
            alignments = alignments * WIDEST_ACCESS + address % WIDEST_ACCESS
        else:
            signature.append(kind)
            contents.append(argument)
    signature += alignments, operation, choice, stream if stream is None else handle_of(stream)
    return tuple(signature), contents
