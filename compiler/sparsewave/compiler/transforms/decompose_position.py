"""Rewrites a product as a sum over its stored positions, and chooses no schedule."""

from dataclasses import dataclass

from sparsewave.compiler.codegen.traversals.per_position import as_keyed_sum
from sparsewave.compiler.dialect.checks import outputs_apart
from sparsewave.compiler.dialect.positions import PositionReduce
from sparsewave.compiler.dialect.products import Spmm, Spmv
from sparsewave.compiler.dialect.regions import Yield
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.passes import Pass
from sparsewave.compiler.transforms.generalize import check_flattens, generalized
from sparsewave.compiler.transforms.rewriting import rewrite


@dataclass(frozen=True, kw_only=True)
class DecomposePositionSpmv(Pass):
    """Rewrites SpMV as a position_reduce.

    `sparsewave.spmv %offsets, %columns, %values, %x, %y` becomes, in outline:

        sparsewave.position_reduce 0 to len(values) into %y kind = "sum" {
        ^bb0(%p: index):
          %row, %column = sparsewave.csr_coordinates %offsets, %columns at %p
          sparsewave.yield %row, values[p] * x[column]
        }
    """

    name = "decompose-position-spmv"
    nests = True

    def run(self, module: ir.Operation) -> None:
        rewrite(module, [Spmv], _decompose)


@dataclass(frozen=True, kw_only=True)
class DecomposePositionSpmm(Pass):
    """Rewrites SpMM as a position_reduce.

    Its positions number the pairs of a stored position and a column, and its keys the elements of
    the flattened output.
    """

    name = "decompose-position-spmm"
    nests = True

    def run(self, module: ir.Operation) -> None:
        rewrite(module, [Spmm], _decompose)


def _decompose(op: Spmv | Spmm) -> None:
    outputs_apart(op)
    if isinstance(op, Spmm):
        check_flattens(op)
    compute = generalized(op)
    terms = as_keyed_sum(compute)
    lower, upper = terms.positions
    reduce = PositionReduce.build(
        lower=lower, upper=upper, out=terms.output, kind="sum", kernel_name=op.kernel_name
    )
    with reduce.body.define() as (position,):
        key, value = terms.term_at(position)
        Yield.build(values=[key, value.to(terms.output.element)])
    compute.handle.erase()
