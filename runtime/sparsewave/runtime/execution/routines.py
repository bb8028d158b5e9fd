"""Declares the kernels of `compiler/codegen/routines/`, so that they can be called and packed."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sparsewave.bundle.chips import Target
from sparsewave.bundle.elements import accumulator_of, element_of
from sparsewave.bundle.request import Operand, Request
from sparsewave.runtime.execution.arguments import Operands
from sparsewave.runtime.execution.launcher import Launcher
from sparsewave.runtime.execution.queues import Queue
from sparsewave.runtime.kernels.source import LazySource

_INDICES = ("i32", "i64")
_DECLARED: list["Routine"] = []


class Routine:
    """A routine's name and its parameters' types, such as `keys="K[:]", shift="index"`.

    A group, such as `"rows columns: I[:]"`, gives several parameters one type. A type is an
    element, with a colon in brackets for each axis of a contiguous array. A capital stands for the
    element of the arrays that are passed: `I` for a pattern's indices, `J` and `K` for other
    integers, `C` for indices that may be compressed to 16 bits, `U` and `V` for floats, and `A`
    for the type in which `V` is summed.
    """

    def __init__(self, name: str, /, *groups: str, version: int = 1, **parameters: str) -> None:
        """Packs find a kernel by name, types and `version`, so a new meaning needs a new one."""
        self._name, self._version = name, version
        for names, type in (group.split(": ") for group in groups):
            parameters |= dict.fromkeys(names.split(), type)
        self._parameters = {
            parameter: (type.partition("[")[0], type.count(":"))
            for parameter, type in parameters.items()
        }
        self._witnesses = {
            element: parameter
            for parameter, (element, rank) in self._parameters.items()
            if rank and element in "CIJKUV"
        }
        self._launchers: dict[tuple[Any, ...], Launcher] = {}
        _DECLARED.append(self)

    def launch(self, queue: Queue, kernels: LazySource, operands: Operands) -> None:
        """Enqueues the kernels. The caller answers for the operands' types and shapes."""
        dtypes = [operands[each].layout.dtype for each in self._witnesses.values()]
        if (launcher := self._launchers.get(key := (queue, *dtypes))) is None:
            request = self._request(queue.device.target, *map(element_of, dtypes))
            launcher = self._launchers[key] = queue.launcher(request, kernels)
        with queue.lock:
            launcher.launch(operands, queue.stream)

    def requests(self, target: Target, choices: Mapping[str, Sequence[str]]) -> Iterator[Request]:
        """Yields a request for each way to give the capitals their `choices`."""
        for elements in itertools.product(*(choices[capital] for capital in self._witnesses)):
            yield self._request(target, *elements)

    def _request(self, target: Target, *elements: str) -> Request:
        bound = dict(zip(self._witnesses, elements, strict=True))
        bound["A"] = accumulator_of(bound.get("V", "f32"))
        operands = tuple(
            Operand(name, bound.get(element, element), (None,) * rank or None)
            for name, (element, rank) in self._parameters.items()
        )
        attributes = {"routine": self._name, "parameters": " ".join(self._parameters)}
        return Request("routine", operands, target, attributes, layout_version=self._version)


def catalog(target: Target, values: Sequence[str], indices: Sequence[str]) -> Iterator[Request]:
    """Yields the requests of every declared routine, for matrices of those types."""
    sources = list(dict.fromkeys([*values, "f64"]))  # Duplicates from the host add up in f64.
    choices = {"I": indices, "J": _INDICES, "K": _INDICES, "U": sources, "V": values}
    choices["C"] = ["i16", *indices]
    for routine in _DECLARED:
        yield from routine.requests(target, choices)
