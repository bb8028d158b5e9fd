"""The passes that convert linalg's SpMV, SpMM and SDDMM to the dialect."""

import abc
from dataclasses import dataclass
from typing import ClassVar

from sparsewave.compiler.dialect.products import BsrSpmm, CooSpmv, Sddmm, Spmm, Spmv
from sparsewave.compiler.dialect.regions import Yield
from sparsewave.compiler.frontends.linalg.contractions import (
    GENERIC,
    NAMED_FORMS,
    Contraction,
    contraction,
)
from sparsewave.compiler.frontends.linalg.dense_operands import OutputBuffer, input_array
from sparsewave.compiler.frontends.linalg.formats import LevelLayout, buffers, format_of, is_dense
from sparsewave.compiler.frontends.linalg.ownership import is_expendable
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder.launch import KERNEL_NAME
from sparsewave.compiler.ir.operations import before, create, find, producer, replace
from sparsewave.compiler.ir.passes import Pass
from sparsewave.compiler.transforms.calls import Calls


@dataclass(frozen=True, kw_only=True)
class _ConvertContraction(Pass):
    nests: ClassVar[bool] = True
    formula: ClassVar[str]
    """An einsum whose first factor is the sparse one."""

    def run(self, module: ir.Operation) -> None:
        for op in find(module, GENERIC, *NAMED_FORMS):
            found = contraction(op, self.formula)
            if found is None or not all(map(is_dense, found.factors[1:])):
                continue
            with before(op):
                result = self.convert(found)
            if result is not None:
                replace(op, [result])
                _erase_unused(found.zeros, up_to=found.destination)

    @abc.abstractmethod
    def convert(self, found: Contraction) -> ir.Value | None:
        """Builds what replaces the contraction, or nothing if no operation fits."""


@dataclass(frozen=True, kw_only=True)
class ConvertLinalgSpmv(_ConvertContraction):
    """Turns a CSR or COO matrix times a vector into `spmv` or `coo_spmv`."""

    name: ClassVar[str] = "convert-linalg-spmv-to-sparsewave"
    formula: ClassVar[str] = NAMED_FORMS["linalg.matvec"]

    def convert(self, found: Contraction) -> ir.Value | None:
        matrix, x = found.factors
        format = format_of(matrix)
        if format is None or format.layout is LevelLayout.BSR or not is_dense(found.destination):
            return None
        y = OutputBuffer(found.destination, found.zeros.type)
        product = Spmv if format.layout is LevelLayout.CSR else CooSpmv
        with buffers(matrix, format.layout) as arrays:
            product.build(**arrays, x=input_array(x), y=y.array, kernel_name=_name(found))
        return y.result()


@dataclass(frozen=True, kw_only=True)
class ConvertLinalgSpmm(_ConvertContraction):
    """Turns a CSR or square BSR matrix times a dense one into `spmm` or `bsr_spmm`."""

    name: ClassVar[str] = "convert-linalg-spmm-to-sparsewave"
    formula: ClassVar[str] = NAMED_FORMS["linalg.matmul"]

    def convert(self, found: Contraction) -> ir.Value | None:
        matrix, b = found.factors
        format = format_of(matrix)
        if format is None or format.layout is LevelLayout.COO or not is_dense(found.destination):
            return None
        c = OutputBuffer(found.destination, found.zeros.type)
        with buffers(matrix, format.layout) as arrays:
            operands = arrays | {"b": input_array(b), "c": c.array}
            if format.layout is LevelLayout.CSR:
                Spmm.build(**operands, kernel_name=_name(found))
            else:
                BsrSpmm.build(**operands, block_size=format.block_size, kernel_name=_name(found))
        return c.result()


@dataclass(frozen=True, kw_only=True)
class ConvertLinalgSddmm(_ConvertContraction):
    """Turns a dense product that a CSR matrix samples and scales into `sddmm`."""

    name: ClassVar[str] = "convert-linalg-sddmm-to-sparsewave"
    formula: ClassVar[str] = "ij,ik,kj->ij"

    def convert(self, found: Contraction) -> ir.Value | None:
        sample, lhs, rhs = found.factors
        format, fill = format_of(sample), producer(found.zeros)
        if format is None or format.layout is not LevelLayout.CSR:
            return None
        if fill is None or found.destination != sample or found.zeros.type != sample.type:
            return None
        if len(list(found.zeros.uses)) > 1 or not is_expendable(
            sample, [fill, found.op], Calls(found.op)
        ):
            sizes = ir.DenseI32ArrayAttr.get([0, 1, 0])  # No sizes, a tensor to copy, and no hint.
            sample = create(
                "bufferization.alloc_tensor", [sample], [sample.type], operandSegmentSizes=sizes
            ).result
        with buffers(sample, LevelLayout.CSR) as arrays:
            dense = {"lhs": input_array(lhs), "rhs": input_array(rhs)}
            op = Sddmm.build(**arrays, **dense, out=arrays["values"], kernel_name=_name(found))
        with op.body.define() as (stored, dot):
            Yield.build(values=[stored * dot])
        return create("sparse_tensor.load", [sample], [sample.type]).result


def _name(found: Contraction) -> str | None:
    attributes = found.op.attributes
    name = attributes[KERNEL_NAME] if KERNEL_NAME in attributes else None  # noqa: SIM401
    return str(name.value) if isinstance(name, ir.StringAttr) else None


def _erase_unused(tensor: ir.Value, up_to: ir.Value) -> None:
    """Erases the casts and the fill that lead from `up_to` to `tensor`, if nothing needs them."""
    while tensor != up_to and not list(tensor.uses) and (op := producer(tensor)) is not None:
        *_, tensor = op.operands
        op.erase()
