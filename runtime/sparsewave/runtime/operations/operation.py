"""An operation: its operands, the function that defines it, and that function's traces."""

import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from sparsewave.bundle.errors import InputError
from sparsewave.bundle.formats.csr import MatrixTypes
from sparsewave.runtime.operations import strides
from sparsewave.runtime.tracing import Trace, Traced, Tracer
from sparsewave.runtime.tracing.axes import Shape
from sparsewave.runtime.tracing.inputs import Inputs, View

Definition = Callable[..., Traced | Sequence[Traced]]
"""Takes a `Tracer` and the traced operands, and returns the results for a row or for an entry."""

MATRIX_AXES = ("rows", "columns", "entries")

_TRACES_KEPT = 256


class Parameter(NamedTuple):
    name: str
    axes: tuple[str, ...] | None = None
    """Its axes as kernels take it, if they are declared. One that ends in `?` may be absent."""
    is_transposed: bool = False
    """Whether callers give it with its axes in reverse."""
    rank: int = 0
    """The number of its axes, where its heads may come as several."""


class ArrayType(NamedTuple):
    """All that tracing needs of an array."""

    shape: Shape
    dtype: np.dtype[Any]


@dataclass(frozen=True, eq=False)
class SparseOperation:
    name: str
    define: Definition
    parameters: tuple[Parameter, ...]
    is_map: bool = False
    """Whether it has results for each entry, and not for each row."""
    outputs: int = 1
    in_matrix_type: bool = False
    """Whether its operands take the matrix's float type, as BLAS has it, or keep their own."""
    is_repeatable: bool = True
    """Whether every trace of it is the same, so that traces and launches may be cached."""
    follows_strides: bool = False
    """Whether kernels take its arrays as `strides.py` describes, and not contiguous copies."""
    _traces: dict[Hashable, Trace] = field(default_factory=dict, repr=False)

    def trace(
        self,
        types: MatrixTypes,
        sizes: Sequence[int],
        operands: Sequence[Any],
        view: View | None = None,
    ) -> Trace:
        """Returns the trace for these operands, having checked their shapes against `sizes`."""
        if self.follows_strides:
            operands = list(map(_with_heads_merged, operands, self.parameters))
        key: list[object] = [types]
        for operand in operands:
            shape = getattr(operand, "shape", None)
            key.append(
                (operand.dtype, shape[1:])
                if shape
                else (type(operand), getattr(operand, "dtype", None))
            )
        trace = self._traces.get(known := tuple(key))
        if trace is not None and trace.fits(operands, sizes):
            return trace
        self.batch_of([getattr(operand, "shape", ()) for operand in operands], sizes)
        tracer = Tracer(Inputs(sizes, view), types)
        traced = [
            tracer.inputs.skip() if operand is None else tracer.inputs.add(parameter.name, operand)  # type: ignore[func-returns-value]
            for parameter, operand in zip(self.parameters, operands, strict=True)
        ]
        results = self.define(tracer, *traced)
        results = [results] if isinstance(results, Traced) else results
        trace = Trace.of(tracer, results, self.is_map, len(operands))
        tracer.inputs.release()
        if self.is_repeatable and not trace.captured:
            if len(self._traces) >= _TRACES_KEPT:
                self._traces.clear()
            self._traces[known] = trace
        return trace

    def batch_of(
        self, shapes: Sequence[Shape], sizes: Sequence[int], is_batched: bool = False
    ) -> list[Shape]:
        """Checks shapes against the declared axes, and returns the extents before those."""
        matrix = f"a matrix of shape {tuple(sizes[:2])}"
        extents = dict(zip(MATRIX_AXES, sizes, strict=True))
        origins = {"rows": matrix, "columns": matrix, "entries": f"a matrix of {sizes[2]} entries"}
        declared = [(p, s, p.axes) for p, s in zip(self.parameters, shapes, strict=True) if p.axes]
        has_optional = not is_batched and any(len(s) == len(axes) for _, s, axes in declared[:1])
        batches = []
        for at, ((name, _, is_transposed, _), shape, all_axes) in enumerate(declared):
            axes = [axis for axis in all_axes if has_optional or not axis.endswith("?")]
            step = -1 if is_transposed else 1
            if len(shape) < len(axes) or (len(shape) > len(axes) and not is_batched):
                if all(axis in MATRIX_AXES for axis in axes):
                    raise _other_shape(name, shape, axes, extents, origins)
                most = len(axes if at or is_batched else all_axes)
                ranks = " or ".join(map(str, sorted({len(axes), most})))
                raise InputError(
                    f"{name} must have {'at least ' * is_batched}{ranks} dimensions, "
                    f"but has shape {shape[::step]}"
                )
            batch, own = shape[: -len(axes)], shape[-len(axes) :]
            if any(extents.setdefault(a, n) != n for a, n in list(zip(axes, own, strict=True))):
                extents = dict(zip(axes, own, strict=True)) | extents
                raise _other_shape(name, shape[::step], axes[::step], extents, origins, batch)
            origins = dict.fromkeys(axes, f"{name} of shape {shape[::step]}") | origins
            batches.append(batch)
        return batches


def declare(
    name: str,
    /,
    *,
    is_map: bool = False,
    outputs: int = 1,
    in_matrix_type: bool = False,
    follows_strides: bool = False,
    **axes: str,
) -> Callable[[Definition], SparseOperation]:
    """Makes an operation of a definition, given each array's axes as in `B="columns width"`.

    An array whose matrix axis comes last is transposed. The other parameters are numbers.
    """

    def parameter(name: str) -> Parameter:
        names = tuple(axes.get(name, "").split())
        is_transposed = len(names) > 1 and names[-1] in MATRIX_AXES
        return Parameter(name, names[::-1] if is_transposed else names, is_transposed, len(names))

    def declared(define: Definition) -> SparseOperation:
        _, *names = inspect.signature(define).parameters
        parameters = tuple(map(parameter, names))
        options = is_map, outputs, in_matrix_type
        return SparseOperation(name, define, parameters, *options, follows_strides=follows_strides)

    return declared


def _with_heads_merged(operand: Any, parameter: Parameter) -> Any:
    if len(shape := getattr(operand, "shape", ())) <= parameter.rank:
        return operand
    return ArrayType(strides.merged(shape, parameter.rank), operand.dtype)


def _other_shape(
    name: str,
    shape: Shape,
    axes: list[str],
    extents: Mapping[str, int],
    origins: Mapping[str, str],
    batch: Shape = (),
) -> InputError:
    causes = sorted({origins[axis] for axis in axes if axis in origins}, reverse=True)
    wanted = (*batch, *(extents[axis] for axis in axes))
    verb = "needs" if len(causes) == 1 else "need"
    return InputError(f"{name} has shape {shape}, but {' and '.join(causes)} {verb} {wanted}")
