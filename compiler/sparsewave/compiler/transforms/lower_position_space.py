"""Lowers the position operations that launch nothing."""

import operator
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import reduce, singledispatch

from sparsewave.compiler.codegen.primitives.offsets import Offsets
from sparsewave.compiler.codegen.primitives.ranges import Range, unravel
from sparsewave.compiler.dialect import positions
from sparsewave.compiler.dialect.operation import Operation
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder.control import loop, when
from sparsewave.compiler.ir.builder.values import Value
from sparsewave.compiler.ir.passes import Pass
from sparsewave.compiler.transforms.rewriting import ancestors, rewrite


@dataclass(frozen=True, kw_only=True)
class LowerPositionSpace(Pass):
    """Lowers position arithmetic and loops to arith, scf and memref."""

    name = "lower-sparsewave-position-space"
    nests = True

    def run(self, module: ir.Operation) -> None:
        rewrite(module, (kind for kind in _expand.registry if kind is not object), _expand)


@singledispatch
def _expand(op: Operation) -> Sequence[Value] | None:
    raise op.error("is not a position operation")


@_expand.register
def _split(op: positions.PositionSplit) -> Sequence[Value]:
    return op.position // op.factor, op.position % op.factor


@_expand.register
def _space(op: positions.PositionSpace) -> Sequence[Value]:
    return Range(op.lower, op.upper).share(op.worker, op.count)


@_expand.register
def _for(op: positions.PositionFor) -> None:
    chunk = Range(op.lower, op.upper).chunk(op.worker, op.factor)
    with loop(*chunk) as position:
        op.body.inline(position, position - chunk.begin)


@_expand.register
def _reorder(op: positions.PositionReorder) -> None:
    with ExitStack() as nest:
        point = {
            axis: nest.enter_context(loop(op.lower[axis], op.upper[axis])) for axis in op.order
        }
        op.body.inline(*(point[axis] for axis in sorted(point)))


@_expand.register
def _collapse(op: positions.PositionCollapse) -> None:
    extents = [op.upper[axis] - op.lower[axis] for axis in op.order]
    with when(reduce(operator.and_, (extent > 0 for extent in extents), op.worker >= 0)):
        steps = unravel(op.worker, extents)
        with when(steps[0] < extents[0]):
            point = (lower + steps[op.order.index(axis)] for axis, lower in enumerate(op.lower))
            op.body.inline(*point)


@_expand.register
def _row(op: positions.CsrRowAtPosition) -> Sequence[Value]:
    return [_find_row(op)]


@_expand.register
def _coordinates(op: positions.CsrCoordinates) -> Sequence[Value]:
    return _find_row(op), op.columns[op.position].to_index()


def _find_row(op: positions.CsrRowAtPosition | positions.CsrCoordinates) -> Value:
    offsets = Offsets(op.offsets)
    with _outside_kernel(op.handle, op.offsets.handle):
        rows = offsets.rows()
    return offsets.row_at(op.position, rows)


def _outside_kernel(op: ir.Operation, array: ir.Value) -> ir.InsertionPoint:
    """Returns where to ask for the size of `array`, so that a kernel can take a bare pointer."""
    owner = array.owner
    scope = owner.owner.operation if isinstance(owner, ir.Block) else owner.operation.parent
    for outer in ancestors(op):
        if outer == scope:
            break
        if outer.name in ("gpu.launch", positions.PositionParallel.name):
            return ir.InsertionPoint(outer)
    return ir.InsertionPoint(op)
