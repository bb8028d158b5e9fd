"""The passes that turn a loop nest into a named product, where it is exactly that product."""

import abc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from math import copysign
from typing import ClassVar

from sparsewave.compiler.dialect.products import BsrSpmm, CooSpmv, Sddmm, Spmm, Spmv
from sparsewave.compiler.dialect.regions import Yield
from sparsewave.compiler.frontends.linalg.conversion import Conversion
from sparsewave.compiler.frontends.linalg.dense_operands import OutputBuffer, input_array
from sparsewave.compiler.frontends.linalg.expressions import Apply, BodyValue, Number
from sparsewave.compiler.frontends.linalg.formats import LevelLayout, is_sparse
from sparsewave.compiler.frontends.linalg.nests import LoopNest
from sparsewave.compiler.frontends.linalg.operands import before_filling, uniform_element
from sparsewave.compiler.frontends.linalg.passes import sparse_operations
from sparsewave.compiler.frontends.linalg.sparse_results import SamePattern
from sparsewave.compiler.frontends.linalg.storage import MatrixArrays, in_one_type
from sparsewave.compiler.frontends.linalg.support import Unsupported
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.operations import create
from sparsewave.compiler.ir.passes import Pass


@dataclass(frozen=True, kw_only=True)
class _ConvertProduct(Pass):
    nests: ClassVar[bool] = True

    def run(self, module: ir.Operation) -> None:
        for op in sparse_operations(module):
            with suppress(Unsupported):
                nest = LoopNest(op)
                _require(len(nest.matrices) == 1 and _adds_a_product_to_zeros(nest))
                self.conversion(nest).apply()

    @abc.abstractmethod
    def conversion(self, nest: LoopNest) -> Conversion: ...


@dataclass(frozen=True, kw_only=True)
class ConvertLinalgSpmv(_ConvertProduct):
    """Turns a CSR or COO matrix times a vector into `spmv` or `coo_spmv`."""

    name: ClassVar[str] = "convert-linalg-spmv-to-sparsewave"

    def conversion(self, nest: LoopNest) -> Conversion:
        format = nest.matrices[0].format
        _require(len(nest.loops) == 2 and format.layout is not LevelLayout.DCSR)
        _require(format.blocks.area == 1)
        return _DenseProduct(nest)


@dataclass(frozen=True, kw_only=True)
class ConvertLinalgSpmm(_ConvertProduct):
    """Turns a CSR or square BSR matrix times a dense one into `spmm` or `bsr_spmm`."""

    name: ClassVar[str] = "convert-linalg-spmm-to-sparsewave"

    def conversion(self, nest: LoopNest) -> Conversion:
        layout, _, blocks, _ = nest.matrices[0].format
        _require(len(nest.loops) == 3 and layout is LevelLayout.CSR)
        _require(blocks.height == blocks.width and not blocks.column_major)
        return _DenseProduct(nest)


@dataclass(frozen=True, kw_only=True)
class ConvertLinalgSddmm(_ConvertProduct):
    """Turns a dense product that a CSR matrix samples and scales into `sddmm`."""

    name: ClassVar[str] = "convert-linalg-sddmm-to-sparsewave"

    def conversion(self, nest: LoopNest) -> Conversion:
        [entry] = nest.matrices
        _require(len(nest.loops) == 3 and entry.format.layout is LevelLayout.CSR)
        _require(entry.format.blocks.area == 1 and before_filling(nest.output) == entry.tensor)
        return _SampledProduct(nest)


class _DenseProduct(Conversion):
    def __init__(self, nest: LoopNest) -> None:
        super().__init__(nest)
        [entry], features = nest.matrices, nest.parallel[1:]
        _require(nest.parallel[:1] == (entry.row,) and nest.reductions == [entry.column])
        _require(not is_sparse(nest.output))
        [self._dense] = _dense_factors(nest, [(entry.column, *features)])

    def build(self) -> ir.Value:
        nest, format = self.nest, self.nest.matrices[0].format
        output, name = OutputBuffer(before_filling(nest.output), nest.output.type), nest.kernel_name
        with _arrays(MatrixArrays(nest.matrices[0].tensor, format)) as arrays:
            dense, size = input_array(self._dense), format.blocks.height
            if len(nest.loops) == 2:
                product = Spmv if format.layout is LevelLayout.CSR else CooSpmv
                product.build(**arrays, x=dense, y=output.array, kernel_name=name)
            elif size == 1:
                Spmm.build(**arrays, b=dense, c=output.array, kernel_name=name)
            else:
                BsrSpmm.build(**arrays, b=dense, c=output.array, block_size=size, kernel_name=name)
        return output.result()


class _SampledProduct(SamePattern):
    def __init__(self, nest: LoopNest) -> None:
        super().__init__(nest)
        [entry], [inner] = nest.matrices, nest.reductions
        self._dense = _dense_factors(nest, [(entry.row, inner), (inner, entry.column)])

    def build(self) -> ir.Value:
        sample = self.writable_copy()
        with _arrays(MatrixArrays(sample, self.nest.matrices[0].format)) as arrays:
            lhs, rhs = map(input_array, self._dense)
            name = self.nest.kernel_name
            op = Sddmm.build(**arrays, lhs=lhs, rhs=rhs, out=arrays["values"], kernel_name=name)
        with op.body.define() as (stored, dot):
            Yield.build(values=[stored * dot])
        return create("sparse_tensor.load", [sample], [sample.type]).result


def _require(condition: bool) -> None:
    if not condition:
        raise Unsupported("it is not this pass's product")


def _adds_a_product_to_zeros(nest: LoopNest) -> bool:
    start, update = uniform_element(nest.output), nest.update(nest.matrices)
    # An empty row would keep a -0.
    if not (isinstance(start, Number) and start.value == 0 and copysign(1, start.value) > 0):
        return False
    if not (isinstance(update, Apply) and update.name == "arith.addf"):
        return False
    factors = [
        f for each in update.operands if each is not nest.accumulator for f in _factors(each)
    ]
    is_product = len(factors) == len(nest.inputs) and set(factors) == set(nest.inputs)
    return is_product and nest.accumulator in update.operands and nest.skips_absent_entries()


def _factors(term: BodyValue) -> list[BodyValue]:
    if isinstance(term, Apply) and term.name == "arith.mulf":
        return [factor for operand in term.operands for factor in _factors(operand)]
    return [term]


def _dense_factors(nest: LoopNest, wanted: Sequence[tuple[BodyValue, ...]]) -> list[ir.Value]:
    """Returns the inputs with those subscripts, which must be all but the matrix."""
    dense = {indices: value for value, indices in nest.operands[:-1] if not is_sparse(value)}
    _require(dense.keys() == set(wanted) and len(nest.inputs) == len(wanted) + 1)
    return [dense[indices] for indices in wanted]


@contextmanager
def _arrays(matrix: MatrixArrays) -> Iterator[dict[str, Array]]:
    with in_one_type(list(matrix.indices.values())) as indices:
        yield dict(zip(matrix.indices, indices, strict=True)) | {"values": matrix.values}
