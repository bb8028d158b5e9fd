"""A Torch function, read backwards from its result along the flow of data."""

from dataclasses import dataclass

from sparsewave.bundle.elements import FLOATS
from sparsewave.compiler.dialect.syntax.opaque import is_csr, property_of, tensor_type
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.diagnostics import CompileError, op_error
from sparsewave.compiler.ir.operations import children, producer
from sparsewave.compiler.transforms.launches import argument_number

_MAX_EXTENT = 2**31 - 1
_NONE = "torch.constant.none"
_NUMBERS = ("torch.constant.int", "torch.constant.float")


def is_torch_function(op: ir.Operation) -> bool:
    if op.name != "func.func" or not len(op.regions[0].blocks):
        return False
    takes = (argument.type for argument in op.regions[0].blocks[0].arguments)
    return any(inner.name.startswith("torch.") for inner in children(op)) or any(
        isinstance(type, ir.OpaqueType) and type.dialect_namespace == "torch" for type in takes
    )


def name_of(op: ir.Operation) -> str:
    """Returns the name of `op`, or of the operator that torch-mlir wrapped in `torch.operator`."""
    name = property_of(op, "name") if op.name == "torch.operator" else None
    return str(name.value if isinstance(name, ir.StringAttr) else op.name)


@dataclass(frozen=True)
class CsrTensor:
    rows: int
    columns: int
    element: ir.Type

    def __str__(self) -> str:
        return f"{self.rows}x{self.columns}x{self.element}"


class TorchGraph:
    """Remembers which operations a match has visited, so that none is dropped unseen."""

    def __init__(self, function: ir.Operation) -> None:
        self.function = function
        self.visited: list[ir.Operation] = []

    def result(self) -> "TorchOperand":
        last = children(self.function)[-1]
        if len(self.function.regions[0].blocks) != 1 or last.name != "func.return":
            raise op_error(self.function, "must be one block that ends in 'func.return'")
        return Node(self, last, ("result",))["result"]

    def check_all_visited(self) -> None:
        for op in children(self.function):
            if op not in self.visited and not op.name.startswith("torch.constant."):
                message = f"'{name_of(op)}' op is not part of the graph that can be converted"
                raise CompileError(message, op.location)


class Node:
    """An operation, with PyTorch's names for its operands."""

    def __init__(self, graph: TorchGraph, op: ir.Operation, parameters: tuple[str, ...]) -> None:
        self.graph, self.op, self._parameters = graph, op, parameters
        graph.visited.append(op)
        if len(op.operands) != len(parameters):
            raise self.error(f"must take ({', '.join(parameters)}), but takes {len(op.operands)}")

    def __getitem__(self, parameter: str) -> "TorchOperand":
        return TorchOperand(self, parameter, self.op.operands[self._parameters.index(parameter)])

    def error(self, message: str) -> CompileError:
        return CompileError(f"'{name_of(self.op)}' op {message}", self.op.location)


@dataclass(frozen=True)
class TorchOperand:
    user: Node
    name: str
    value: ir.Value

    @property
    def source(self) -> str | None:
        """Returns the name of the operation that gives this value, or None for an argument."""
        op = producer(self.value)
        return None if op is None else name_of(op)

    def must(self, expectation: str, found: object = None) -> CompileError:
        origin = f"comes from '{self.source}'" if self.source else "is an argument of the function"
        instead = origin if found is None else f"is {found}"
        return self.user.error(f"operand '{self.name}' must {expectation}, but {instead}")

    def result_of(self, name: str, *parameters: str) -> Node:
        op = producer(self.value)
        if op is None or self.source != name:
            raise self.must(f"come from '{name}'")
        return Node(self.user.graph, op, parameters)

    def number(self) -> float:
        op = producer(self.value)
        value = property_of(op, "value") if op is not None and op.name in _NUMBERS else None
        if not isinstance(value, ir.IntegerAttr | ir.FloatAttr):
            raise self.must("be a constant number")
        number: float = value.value
        return number

    def check_none(self) -> None:
        if self.source != _NONE:
            raise self.must("be None")

    def matrix(self) -> CsrTensor:
        tensor = tensor_type(self.value.type)
        match tensor:
            case ((int(rows), int(columns)), element, _) if element in FLOATS:
                if max(rows, columns) > _MAX_EXTENT:
                    raise self.must("have sizes that i32 indices reach", self.value.type)
                return CsrTensor(rows, columns, types.named(element))
            case ((int(), int()), element, _):
                raise self.must(f"hold one of {', '.join(FLOATS)}", f"of {element}")
        raise self.must("be a tensor of rank 2 with a static shape", self.value.type)

    def check_is(self, expected: CsrTensor) -> None:
        if self.matrix() != expected:
            raise self.must(f"be {expected}", self.matrix())

    def check_dense(self) -> None:
        if self._encoding() is not None:
            raise self.must("be dense", self._encoding())

    def dense_argument(self) -> CsrTensor:
        self._check_argument()
        self.check_dense()
        return self.matrix()

    def csr_argument(self) -> CsrTensor:
        self._check_argument()
        matrix, encoding = self.matrix(), self._encoding()
        if encoding is None or not is_csr(encoding):
            raise self.must("be in CSR", encoding or "dense")
        return matrix

    def _check_argument(self) -> None:
        if argument_number(self.value) is None:
            raise self.must("be an argument of the function")

    def _encoding(self) -> str | None:
        tensor = tensor_type(self.value.type)
        return None if tensor is None else tensor.encoding
