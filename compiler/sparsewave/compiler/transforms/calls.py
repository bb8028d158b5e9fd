"""The call graph of a module's host code."""

from collections import defaultdict

from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.operations import children, find
from sparsewave.compiler.transforms.launches import symbol_of


class Calls:
    """The functions and direct calls of the module that `op` is, or stands in."""

    def __init__(self, op: ir.Operation) -> None:
        while op.name != "builtin.module":
            op = op.parent
        self._functions = {symbol_of(f): f for f in children(op) if f.name == "func.func"}
        self._calls: dict[str, list[ir.Operation]] = defaultdict(list)
        for call in find(op, "func.call"):
            self._calls[call.attributes["callee"].value].append(call)

    def to(self, function: ir.Operation) -> list[ir.Operation]:
        return self._calls[symbol_of(function)]

    def parameters(self, call: ir.Operation) -> list[ir.Value]:
        """Returns the parameters of the callee, or none if it is only declared."""
        callee = self._functions.get(call.attributes["callee"].value)
        blocks = list(callee.regions[0].blocks) if callee is not None else []
        return list(blocks[0].arguments) if blocks else []

    def returns(self, call: ir.Operation) -> list[ir.Operation]:
        callee = self._functions.get(call.attributes["callee"].value)
        return find(callee, "func.return") if callee is not None else []
