"""The passes that import Torch."""

from dataclasses import dataclass

from sparsewave.compiler.dialect.syntax.opaque import property_of
from sparsewave.compiler.frontends.torch.attention import SOFTMAX, convert_attention
from sparsewave.compiler.frontends.torch.graph import TorchGraph, is_torch_function, name_of
from sparsewave.compiler.frontends.torch.spmm import convert_spmm
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.diagnostics import op_error
from sparsewave.compiler.ir.operations import before, children, create, find, replace
from sparsewave.compiler.ir.passes import Pass
from sparsewave.compiler.transforms.launches import symbol_of
from sparsewave.compiler.transforms.rewriting import ancestors


@dataclass(frozen=True, kw_only=True)
class ConvertTorchToSparseWave(Pass):
    """Converts Torch's sparse matrix product to sparsewave.spmm.

    A function that returns `torch.aten._sparse_mm` of a CSR tensor becomes one over five memrefs,
    and every `sparsewave_runtime.call` becomes a `func.call`.
    """

    name = "convert-torch-to-sparsewave"

    def run(self, module: ir.Operation) -> None:
        for graph in _graphs(module):
            convert_spmm(graph)
        _resolve_calls(module)


@dataclass(frozen=True, kw_only=True)
class ConvertTorchSparseAttention(Pass):
    """Converts Torch's sparse attention to six SparseWave operations.

    A function that returns the product of a softmax over `sparse_sampled_addmm` becomes one over
    ten memrefs.
    """

    name = "convert-torch-sparse-attention-to-sparsewave"

    def run(self, module: ir.Operation) -> None:
        for graph in _graphs(module):
            convert_attention(graph)


@dataclass(frozen=True, kw_only=True)
class ImportTorch(Pass):
    """Gives each Torch function the conversion that fits it."""

    def run(self, module: ir.Operation) -> None:
        for graph in _graphs(module):
            has_softmax = SOFTMAX in map(name_of, children(graph.function))
            (convert_attention if has_softmax else convert_spmm)(graph)
        _resolve_calls(module)


def _graphs(module: ir.Operation) -> list[TorchGraph]:
    return [TorchGraph(op) for op in find(module, "func.func") if is_torch_function(op)]


def _resolve_calls(module: ir.Operation) -> None:
    """Turns each `sparsewave_runtime.call` into a `func.call`.

    Host code cannot name a Torch function in a `func.call` itself, whose types would not verify.
    """
    for call in find(module, "sparsewave_runtime.call"):
        callee = property_of(call, "callee")
        if not isinstance(callee, ir.FlatSymbolRefAttr):
            raise op_error(call, "needs a 'callee' that names a function")
        scope = next(op for op in ancestors(call) if op.name == "builtin.module")
        functions = {symbol_of(op): op for op in children(scope) if op.name == "func.func"}
        if callee.value not in functions:
            raise op_error(call, f"calls the unknown function {callee}")
        operands, results = list(call.operands), [result.type for result in call.results]
        passed = ir.FunctionType.get([operand.type for operand in operands], results)
        taken = functions[callee.value].attributes["function_type"].value
        if passed != taken:
            raise op_error(call, f"has the type {passed}, but {callee} has {taken}")
        with before(call):
            direct = create("func.call", operands, results, callee=callee)
        replace(call, direct.results)
