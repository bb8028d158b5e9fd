"""The base of each way in which a loop nest becomes kernels."""

import abc

from sparsewave.compiler.frontends.linalg.nests import LoopNest
from sparsewave.compiler.frontends.linalg.operands import erase_unused_fill
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.operations import create


class Conversion(abc.ABC):
    """Replaces a loop nest with kernels. Making one changes no IR, and may raise `Unsupported`."""

    def __init__(self, nest: LoopNest) -> None:
        self.nest = nest
        self.ops = [nest.op]
        """The operations that it replaces. The kernels take the place of the last."""

    @abc.abstractmethod
    def build(self) -> ir.Value:
        """Builds the kernels at the insertion point, and returns the tensor that they compute."""

    def apply(self) -> None:
        last = self.ops[-1]
        for op in self.ops[:-1]:  # Their results vanish, so their outputs answer for their sizes.
            for use in list(op.result.uses):
                if use.owner.operation.name == "tensor.dim":
                    use.owner.operation.operands[0] = op.operands[len(op.operands) - 1]
        with ir.InsertionPoint(last), self.nest.op.location:
            result = self.build()
            if result.type != last.result.type:
                result = create("tensor.cast", [result], [last.result.type]).result
        last.result.replace_all_uses_with(result)
        for op in reversed(self.ops):
            *_, output = op.operands
            op.erase()
            erase_unused_fill(output)
