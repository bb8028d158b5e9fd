"""Products as sums by key, with a term for each stored position. No schedule is chosen here."""

from sparsewave.compiler.dialect.checks import static_size
from sparsewave.compiler.dialect.positions import CsrCoordinates
from sparsewave.compiler.dialect.products import CooSpmv, Spmm, Spmv
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import cond
from sparsewave.compiler.ir.builder.values import Value, constant
from sparsewave.compiler.kernels.pieces.keyed_sum import KeyedSum, Term
from sparsewave.compiler.kernels.pieces.ranges import Range, unravel
from sparsewave.compiler.kernels.pieces.storage import Offsets


def coo_terms(op: CooSpmv) -> KeyedSum:
    def term_at(position: Value) -> Term:
        product = op.values.widened(position) * op.x.widened(op.columns[position])
        return Term(op.rows[position].to_index(), product)

    return KeyedSum(Range.up_to(op.values.size()), term_at, op.y)


def spmv_terms(op: Spmv) -> KeyedSum:
    rows = op.y.size()
    return KeyedSum(Range.up_to(op.values.size()), lambda at: _csr_term(op, rows, at, op.x), op.y)


def spmm_terms(op: Spmm) -> KeyedSum:
    """A term for each stored position and column, keyed by its element of the flattened output."""
    if not op.c.has_identity_layout():
        raise op.error(
            f"'c' must have the identity layout to be flattened, but is {op.c.handle.type}"
        )
    (rows, width), stored = op.c.shape(), op.values.size()

    def term_at(pair: Value) -> Term:
        position, column = unravel(pair, [stored, width])
        row, product = _csr_term(op, rows, position, op.b, column)
        return Term(row * width + column, product)

    return KeyedSum(Range.up_to(stored * width), term_at, op.c.flattened())


def _csr_term(op: Spmv | Spmm, rows: Value, position: Value, dense: Array, *column: Value) -> Term:
    """The row of `position`, and its value times the element of `dense` that it meets."""

    def stored_term() -> Term:
        at = CsrCoordinates.build(offsets=op.offsets, columns=op.columns, position=position)
        return Term(at.row, op.values.widened(position) * dense.widened((at.column, *column)))

    nothing = Term.nothing(types.accumulator(dense.element))
    if static_size(op.offsets) == 1:  # `csr_coordinates` refuses a matrix of no rows.
        return nothing
    # The host knows only the arrays' length, which may include spare capacity.
    is_stored = Offsets(op.offsets).positions(constant(0), rows).holds(position)
    return cond(is_stored, stored_term, nothing)
