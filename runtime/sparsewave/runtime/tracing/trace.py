"""A finished trace: the workload of an operation, and how a call's arguments feed its kernels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sparsewave.bundle.computation import Expression
from sparsewave.bundle.computation.expression import ENTRY, ROW, cast, load
from sparsewave.bundle.computation.printing import describe
from sparsewave.bundle.formats.tiling import WIDEST_ACCESS
from sparsewave.runtime.formats.workload import Workload, workload_of
from sparsewave.runtime.tracing import axes, functions
from sparsewave.runtime.tracing.canonical import canonical
from sparsewave.runtime.tracing.errors import TraceError
from sparsewave.runtime.tracing.inputs import COORDINATES
from sparsewave.runtime.tracing.passes import passes_of
from sparsewave.runtime.tracing.promotion import Type
from sparsewave.runtime.tracing.traced import Traced, elementwise
from sparsewave.runtime.tracing.tracer import Tracer


class Result(NamedTuple):
    """An array that a call writes."""

    name: str
    coordinate: int
    """The place in `COORDINATES` of what its first axis runs over."""
    row_shape: axes.Shape
    dtype: np.dtype[Any]


@dataclass(frozen=True, eq=False)
class Trace:
    """A traced operation, valid for all arrays of the same types and shapes after axis 0."""

    workloads: tuple[Workload, Workload]
    """For arrays at any addresses, and for those that are aligned for the widest access."""
    results: tuple[Result, ...]
    places: Mapping[str, int]
    """For each kernel operand that the call gives, its place among the call's operands."""
    constants: Mapping[str, Any]
    """The numbers that the function captures or spells out, which each launch passes."""
    captured: Mapping[str, Any]
    """The arrays that the function captures. A trace that has any serves only one call."""
    indexed: tuple[tuple[int, tuple[int, ...]], ...]
    """Each operand that is indexed, with the coordinates that index it."""
    whole: tuple[tuple[int, axes.Shape], ...]
    """Each operand whose whole shape the trace depends on, with that shape."""
    lines: tuple[str, ...]
    """The computation in index notation, under the user's names."""

    @cached_property
    def _wide_arrays(self) -> tuple[str, ...]:
        """The call's arrays on whose alignment the choice between `workloads` depends."""
        workload = self.workloads[0]
        wide = workload.wide_arrays | (workload.second_pass.wide_arrays if workload.finish else {})
        return tuple(wide.keys() & {*self.places, *self.captured, *(r.name for r in self.results)})

    def workload_for(self, operands: Mapping[str, Any]) -> Workload:
        """Returns the one of `workloads` that suits the operands' addresses."""
        addresses = 0
        for name in self._wide_arrays:
            addresses |= operands[name].address
        return self.workloads[addresses % WIDEST_ACCESS == 0]

    def operands(
        self, inputs: Sequence[Any], outputs: Sequence[Any], alpha: float = 1.0, beta: float = 0.0
    ) -> dict[str, Any]:
        """Returns a call's arguments under the names that the kernels have for them."""
        operands = {"alpha": alpha, "beta": beta, **self.constants}
        for name, place in self.places.items():
            operands[name] = inputs[place]
        for at, output in enumerate(outputs):
            operands[self.results[at].name] = output
        return operands

    def fits(self, operands: Sequence[Any], sizes: Sequence[int]) -> bool:
        for place, coordinates in self.indexed:
            if operands[place].shape[0] != max(map(sizes.__getitem__, coordinates)):
                return False
        return not self.whole or all(operands[at].shape == shape for at, shape in self.whole)

    @staticmethod
    def of(tracer: Tracer, values: Sequence[Traced], is_map: bool, given: int) -> "Trace":
        """Returns the trace that stores `values`. The first `given` inputs are the call's."""
        inputs, first = tracer.inputs, ENTRY if is_map else ROW
        _check_extents(tracer)
        results = {f"out{at}": value for at, value in enumerate(values)}
        shown, totals = passes_of(results, is_map, tracer.reduction)
        if len(values) == 1 and values[0].type.is_float:
            results["out0"] = _scaled(values[0], first)
        passes, places = canonical(passes_of(results, is_map, tracer.reduction)[0])
        arrays = {name: inputs.arrays[at] for name, at in places.items() if at in inputs.arrays}
        shapes = {name: tuple(inputs.values[places[name]].shape) for name in arrays}
        extents = {name: shape[-1:] for name, shape in shapes.items()}
        extents |= {name: value.shape for name, value in (results | totals).items()}
        own = {name: inputs.values[at] for name, at in places.items() if at >= given}
        operands = [(at, array) for at, array in inputs.arrays.items() if at < given]
        names = {str(at): name for at, name in enumerate(inputs.names)} | {"out0": "out"}
        return Trace(
            (
                workload_of(passes, tracer.types, extents, False),
                workload_of(passes, tracer.types, extents, True),
            ),
            tuple(
                Result(n, COORDINATES.index(first), v.shape, v.dtype) for n, v in results.items()
            ),
            {name: at for name, at in places.items() if at < given},
            {name: value for name, value in own.items() if name not in arrays},
            {name: value for name, value in own.items() if name in arrays},
            tuple((at, tuple(array.coordinates)) for at, array in operands if array.coordinates),
            tuple((at, array.shape) for at, array in operands if array.is_whole),
            tuple(line for computation in shown for line in describe(computation, names)),
        )


def _check_extents(tracer: Tracer) -> None:
    sizes = tracer.inputs.sizes
    for place, array in tracer.inputs.arrays.items():
        shape = tuple(tracer.inputs.values[place].shape)
        needed = max((sizes[coordinate] for coordinate in array.coordinates), default=None)
        if needed is not None and shape[0] != needed:
            used = " and ".join(("row", "col", "index")[at] for at in sorted(array.coordinates))
            raise TraceError(
                f"{array.name} has shape {shape}, but is indexed by {used}, so a matrix of shape "
                f"{tuple(sizes[:2])} with {sizes[2]} entries needs {(needed, *shape[1:])}"
            )


def _scaled(result: Traced, first: Expression) -> Traced:
    """Returns `alpha * result + beta * out`, in which `out` is not read if beta is 0.

    Every lone float result gets this, so that a user's function and a built-in share a kernel.
    """
    type = Type(result.type.element)
    alpha, beta = (
        Traced(Expression("scalar", type.arithmetic, detail=name), (), type, result.lift)
        for name in ("alpha", "beta")
    )
    old = cast(load("out0", type.element, [first, *axes.trailing(result.ndim)]), type.arithmetic)
    scaled = result * alpha
    updated = elementwise("fma", [Traced(old, result.shape, type, result.lift), beta, scaled], type)
    return functions.where(beta != 0, updated, scaled)
