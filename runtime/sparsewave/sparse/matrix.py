"""The matrix that users hold, and the operations on it."""

from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sparsewave.bundle.errors import InputError, warn
from sparsewave.runtime import planning
from sparsewave.runtime.device_matrix import DeviceMatrix
from sparsewave.runtime.tuning import tasks
from sparsewave.runtime.unplanned.matrix import UnplannedMatrix
from sparsewave.sparse.call import Call, Matrix, host_array, real_number
from sparsewave.sparse.conversions import narrowed
from sparsewave.sparse.repeats import launch, repeat
from sparsewave.sparse.schedules import Level, check_choice, tuned

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class SparseMatrix:
    """An immutable sparse matrix on a device, from `read`, `upload` or `upload_csr`.

    `close()`, a `with` block or collection frees its memory. Threads may share it.
    """

    __array_ufunc__ = None  # NumPy must not wrap it in an array of objects.

    def __init__(self, matrix: Matrix) -> None:
        self._matrix: Matrix | None = matrix
        self._shape, self._dtype, self._nnz = matrix.shape, matrix.dtype, matrix.nnz
        self._device = matrix.device.name

    @property
    def shape(self) -> tuple[int, int]:
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def nnz(self) -> int:
        """The number of stored entries, repeats counting once unless there is no plan."""
        return self._nnz

    @property
    def device(self) -> str:
        return self._device

    @property
    def T(self) -> "SparseMatrix":
        """The transpose, which is worked out once and has plans of its own."""
        return SparseMatrix(opened(self).transposed())

    def __matmul__(self, x: Any) -> Any:
        from sparsewave.sparse.products import spmm  # That module imports this one.

        rank = len(x.shape) if hasattr(x, "shape") else host_array("x", x).ndim
        return spmm(self, x) if rank == 2 else spmv(self, x)

    def matvec(self, x: ArrayLike) -> NDArray[Any]:
        """`A @ x` as SciPy's `LinearOperator` wants it: x may be a column, of any real type."""
        x = narrowed("x", host_array("x", x), opened_in_any_form(self))
        is_column = x.ndim == 2 and x.shape[1] == 1
        y: NDArray[Any] = spmv(self, x[:, 0] if is_column else x)
        return y[:, None] if is_column else y

    def rmatvec(self, x: ArrayLike) -> NDArray[Any]:
        """`A.T @ x` in the manner of `matvec`."""
        return self.T.matvec(x)

    def with_values(
        self, values: Any, order: Literal["given", "csr"] | None = None, *, stream: Any = None
    ) -> "SparseMatrix":
        """A matrix that shares this one's structure and plans, with a copy of `values`.

        They are on the host, or on the device, where they are read on `stream`. With
        `order="given"` they are listed as the first values were. With `order="csr"` they are listed
        as `to_scipy().data` is. No `order` means "given", and warns if the two differ.

            doubled = A.with_values(2 * A.to_scipy().data, order="csr")
        """
        matrix = opened(self)
        if not isinstance(order, str | None) or order not in (None, "given", "csr"):
            raise InputError(f'order must be "given" or "csr", not {order!r}')
        if order is None and matrix.structure.has_two_orders:
            warn(
                "this matrix's entries were not given in CSR order, and with_values takes values "
                'in the order given; pass order="given" to confirm that, or order="csr" for the '
                "order of to_scipy().data and sddmm(out=)"
            )
        call = Call(matrix, stream, values)
        shared = call.shared("values", values)
        if shared is None:
            return SparseMatrix(matrix.with_host_values(values, order == "csr"))
        return SparseMatrix(matrix.with_device_values(shared, order == "csr", call.stream))

    def diagonal(self) -> NDArray[Any]:
        """The main diagonal, on the host, with zeros where nothing is stored."""
        return opened(self).diagonal()

    def to_scipy(self) -> "csr_array[Any, tuple[int, int]]":
        """A copy in canonical CSR. SciPy has no 16-bit floats, so those widen to float32."""
        return opened(self).to_csr().to_scipy()

    def explain(self) -> str:
        """For people: each schedule in use and why it was chosen, or else the default SpMV's."""
        matrix = opened_in_any_form(self)
        if isinstance(matrix, UnplannedMatrix):
            return f"{self!r}\nno plan: kernels read its CSR arrays where they are"
        operations = [*matrix.operations.values()] or [
            matrix.operation(planning.plan_spmv, "auto", None)
        ]
        lines = [repr(self)]
        for operation in operations:
            lines.append(f"schedule {operation.plan.schedule}, {operation.nbytes:,} device bytes")
            lines += [f"  {reason}" for reason in operation.plan.reasons]
            lines += [
                f"  kernel {name}: {used.registers} registers, {used.lds_bytes} bytes of LDS"
                for name, used in operation.resources
            ]
        return "\n".join(lines)

    def close(self) -> None:
        """Frees the device memory that no other matrix shares."""
        self._matrix = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        state = "closed " if self._matrix is None else ""
        return (
            f"<{state}{self.shape[0]} x {self.shape[1]} {self.dtype} sparse matrix "
            f"with {self.nnz:,} entries on {self.device}>"
        )


def opened(A: SparseMatrix) -> DeviceMatrix:
    matrix = opened_in_any_form(A)
    if isinstance(matrix, UnplannedMatrix):
        raise InputError(
            "a matrix made with plan=False can only be multiplied, by spmv, spmm or @; "
            "for anything else, upload it from the host with a plan"
        )
    return matrix


def opened_in_any_form(A: SparseMatrix) -> Matrix:
    if not isinstance(A, SparseMatrix):
        raise InputError(f"A must come from sparse.upload or its kin, not be a {type(A).__name__}")
    matrix = A._matrix
    if matrix is None:
        raise InputError("the matrix is closed")
    return matrix


def spmv(
    A: SparseMatrix,
    x: Any,
    *,
    alpha: float = 1.0,
    beta: float = 0.0,
    out: Any = None,
    mapping: str = "auto",
    block_size: int | None = None,
    tune: Level = False,
    stream: Any = None,
) -> Any:
    """`alpha * A @ x + beta * out`, into `out` if it is given, and otherwise to where `x` is.

    With `beta` 0, what `out` holds is not read. `mapping` and `block_size` override the planner,
    and `tune`, which is True or "exhaustive", has the first call measure its candidates.
    The work is enqueued on `stream`, by default the current one of the operands' library.
    """
    matrix = opened_in_any_form(A)
    given = (out, x), (alpha, beta), (spmv, mapping, block_size, tune), stream
    if repeat(matrix, given):
        return out
    rows, columns = matrix.shape
    alpha, beta = real_number("alpha", alpha), real_number("beta", beta)
    call = Call(matrix, stream, x, out)
    y = call.output(out, (rows,), is_read=beta != 0)
    x = call.input("x", x, (columns,))
    check_choice(isinstance(matrix, DeviceMatrix), mapping, block_size, tune)
    if isinstance(matrix, UnplannedMatrix):
        matrix.multiply(x.reshaped((columns, 1)), y.reshaped((rows, 1)), alpha, beta, call.stream)
        return call.result()
    if tune:
        operation = tuned(matrix, tune, tasks.spmv)
    else:
        operation = matrix.operation(planning.plan_spmv, mapping, block_size)
    if rows:
        launch(matrix, operation, given, call.stream, y=y, x=x, alpha=alpha, beta=beta)
    return call.result()
