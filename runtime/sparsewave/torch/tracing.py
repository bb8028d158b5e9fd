"""Traces a function of tensors into an equation."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from sparsewave.bundle.computation.expression import cast
from sparsewave.bundle.elements import dtype_of
from sparsewave.bundle.errors import InputError
from sparsewave.bundle.formats.csr import MatrixTypes
from sparsewave.runtime.operations import reductions
from sparsewave.runtime.operations.operation import ArrayType
from sparsewave.runtime.tracing import Traced, TraceError, Tracer
from sparsewave.runtime.tracing.equation import ROWS, Equation, EquationArgument, EquationTerm
from sparsewave.runtime.tracing.inputs import COORDINATES, Inputs, TracedArray
from sparsewave.runtime.tracing.promotion import Type
from sparsewave.torch.call import ELEMENTS
from sparsewave.torch.operands import check_operand
from sparsewave.torch.operators import equations
from torch import Tensor

SYMBOLIC = torch.SymInt | torch.SymFloat | torch.SymBool

Derivation = tuple[Callable[..., Tensor], tuple[Tensor, ...]]
"""A function, and the tensors of which it makes an argument of the kernel."""


class Evaluation(NamedTuple):
    """What is to be done with a function's terms, and over which graph."""

    graph: Tensor
    sizes: tuple[int, int, int]
    device: torch.device
    """Where to compute if the function reads no tensor."""
    over: int = ROWS
    reduce: str | None = None
    empty: float | None = None
    values: Tensor | None = None
    """Those of a matrix."""
    element: str | None = None
    """The type of the result, if it is not to follow from the terms'."""
    batch: tuple[int, ...] = ()
    """The axes into which the result's heads are split, if they are the items of a batch."""

    def run(self, equation: Equation, given: list[Any]) -> Tensor:
        """Returns the equation's result for those arguments."""
        arrays = [value for value in given if isinstance(value, Tensor)]
        named = zip(equation.arguments, arrays, strict=False)
        # As in PyTorch, a scalar on the CPU goes with tensors on any device.
        placed = [(a.name, array) for a, array in named if array.dim() or not array.is_cpu]
        device = placed[0][1].device if placed else self.device
        for name, array in placed:
            if array.device != device:
                raise InputError(f"{name} is on {array.device}, but {placed[0][0]} on {device}")
        for argument, array in zip(equation.arguments, arrays, strict=False):
            check_operand(argument.name, array)
        numbers, arrays = given[len(arrays) :], [a if a.dim() else a.to(device) for a in arrays]
        return equations.evaluate(self.graph, equation.text, arrays, numbers, self.sizes, device)[0]


class Edge:
    """A stored entry: its `row`, its `col`, its `index` among the edges, and a matrix's `value`."""

    def __init__(self, row: Any, col: Any, index: Any, values: Any) -> None:
        self.row, self.col, self.index = row, col, index
        if values is not None:
            self.value = values[index]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise TraceError(
            f"a graph's entry has row, col and index, but no '{name}'. Pass the edges' values as "
            "an operand, and index that by the entry's index"
        )


class TensorInputs(Inputs):
    """The inputs of one trace, with the tensor or the number that each stands for."""

    def __init__(self) -> None:
        super().__init__((), None)
        self.given: list[Any] = []
        self.tables: set[int] = set()
        """The places of the arrays that a computed integer indexes."""
        self.range_checks: list[Traced] = []
        """For each such integer, whether it is in range."""
        self.on_capture: Callable[[Tensor], Traced] | None = None
        """It takes the place of `tensor` while it is set."""
        self.derivations: dict[int, Derivation] = {}
        """For the place of each tensor that is no operand, how it came from what was captured."""
        self.is_repeatable = True
        """Whether the function has left its captured tensors' elements to the kernel."""
        self._places: dict[int, int] = {}

    def coordinates(self) -> tuple[Traced, Traced, Traced]:
        """Returns the entry's row, column and number. They have the type of PyTorch's indices."""
        row, col, index = (
            Traced(cast(at, "i64"), (), Type("i64"), self.lift) for at in COORDINATES
        )
        return row, col, index

    def add(self, name: str, value: Any) -> Traced:
        if isinstance(value, Tensor):
            check_operand(name, value)
            shape = (*value.shape[:1], *map(int, value.shape[1:]))
            traced = super().add(name, ArrayType(shape, dtype_of(type_of(name, value).element)))
        elif isinstance(value, torch.SymInt):
            traced = super().add(name, 0)
        else:
            value = float(value) if isinstance(value, torch.SymFloat) else value
            traced = super().add(name, bool(value) if isinstance(value, torch.SymBool) else value)
            value = self.values[-1]
        self.given.append(value)
        return traced

    def lift(self, value: Any) -> Traced:
        return self.add("a number", value) if isinstance(value, SYMBOLIC) else super().lift(value)

    def capture(self, name: str, array: Any) -> Traced:
        if not isinstance(array, Tensor):
            raise TraceError(f"a captured array must be a tensor, not a {type(array).__name__}")
        return (self.on_capture or self.tensor)(array)

    def tensor(self, tensor: Tensor) -> Traced:
        """Returns what stands for a captured tensor, which is the same each time."""
        if id(tensor) not in self._places:
            self._places[id(tensor)] = len(self.values)
            self.derived(lambda tensor: tensor, tensor)
        return self.arrays[self._places[id(tensor)]]

    def derived(self, make: Callable[..., Tensor], *tensors: Tensor) -> Traced:
        """Returns what stands for `make(*tensors)`, which a kept trace makes again at each call."""
        self.derivations[len(self.values)] = make, tensors
        was_repeatable, tensor = self.is_repeatable, make(*tensors)
        self.is_repeatable = was_repeatable
        return self.add("a captured tensor", tensor)

    def with_heads_merged(self, array: Traced, features: int) -> Traced:
        """Returns an array whose axes count as one, but for its first and `features` last ones."""
        place = next(at for at, each in self.arrays.items() if each is array)
        (first, *others), dtype = self.values[place]
        end = len(others) - features
        self.values[place] = ArrayType((first, math.prod(others[:end]), *others[end:]), dtype)
        self.arrays[place] = TracedArray(self, place, array.type)
        return self.arrays[place]

    def equation(self, evaluation: Evaluation, returned: Any) -> tuple[Equation, list[int]]:
        """Returns the equation of what a function returned, and its arguments' places here."""
        tracer = Tracer(self, MatrixTypes("f32", "i32"))
        if evaluation.reduce == "softmax":
            values = list(reductions.score_and_message(tracer, returned))
        else:
            values = [reductions.single(tracer, returned)]
        if evaluation.element:
            values = [value.to_type(Type(evaluation.element)) for value in values]
        terms = tuple(EquationTerm.of(_typed(value, evaluation.reduce)) for value in values)
        if len(shape := terms[-1].shape) > 2:
            raise TraceError(f"a result may have two axes, such as heads and features, not {shape}")
        arguments = tuple(map(self._argument, range(len(self.values))))
        options = evaluation.over, evaluation.reduce, evaluation.empty
        batch = tuple(map(int, evaluation.batch))
        return Equation(terms, arguments, *options, batch=batch).pruned()

    def release(self) -> None:
        super().release()
        self.given.clear()
        self.derivations.clear()
        self.on_capture = None

    def _argument(self, place: int) -> EquationArgument:
        if (array := self.arrays.get(place)) is None:
            return EquationArgument("a number")
        shape = tuple(map(int, array.shape)) if array.is_whole else (-1, *array.row_shape)
        coordinates = tuple(sorted(array.coordinates))
        return EquationArgument(
            array.name, array.type.element, shape, coordinates, place in self.tables
        )


def heads_at(batch: Any, coordinate: Any, features: int) -> Any:
    """Returns `batch[coordinate]`, with all but its last `features` axes as one axis of heads."""
    if isinstance(coordinate, Tensor):  # Dynamo is recording.
        end = batch.dim() - features
        return batch.new_empty((math.prod(batch.shape[1:end]), *batch.shape[end:]))
    inputs = inputs_of(coordinate)
    return inputs.with_heads_merged(inputs.lift(batch), features)[coordinate]


def _typed(value: Traced, reduce: str | None) -> Traced:
    """Gives Python's floats, and the integers of a mean, PyTorch's default type."""
    is_untyped = value.type.is_weak if value.type.is_float else reduce == "mean"
    return value.to_type(Type("f32")) if is_untyped else value


def type_of(name: str, tensor: Tensor) -> Type:
    if tensor.dtype not in ELEMENTS:
        raise TraceError(f"{name} holds {tensor.dtype}; convert it to floats, int32, int64 or bool")
    return Type(ELEMENTS[tensor.dtype])


def inputs_of(value: Traced) -> TensorInputs:
    """Returns the inputs of the trace that a value belongs to."""
    inputs: TensorInputs = value.lift.__self__  # type: ignore[attr-defined]
    return inputs
