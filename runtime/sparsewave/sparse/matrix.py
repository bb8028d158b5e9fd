"""The matrix that users hold, and its products with dense arrays."""

from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sparsewave.bundle.errors import InputError, warn
from sparsewave.runtime.calls.call import run
from sparsewave.runtime.calls.conversions import narrowed
from sparsewave.runtime.calls.explanation import explanation
from sparsewave.runtime.calls.operands import CallArrays, host_array
from sparsewave.runtime.operations import builtin
from sparsewave.runtime.patterns.matrix import Matrix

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
        """The number of stored entries. Duplicates count once, unless there is no plan."""
        return self._nnz

    @property
    def device(self) -> str:
        return self._device

    @property
    def T(self) -> "SparseMatrix":
        """The transpose, whose pattern is worked out once and has plans of its own."""
        return SparseMatrix(opened(self).transposed())

    def __matmul__(self, x: Any) -> Any:
        rank = len(x.shape) if hasattr(x, "shape") else host_array("x", x).ndim
        return run(opened(self), builtin.spmm if rank == 2 else builtin.spmv, (None, x, 1.0, 0.0))

    def matvec(self, x: ArrayLike) -> NDArray[Any]:
        """Returns `A @ x` for SciPy's `LinearOperator`: x may be a column, of any real type.

        solution, status = scipy.sparse.linalg.cg(A, b)
        """
        matrix = opened(self)
        x = narrowed("x", host_array("x", x), matrix)
        is_column = x.ndim == 2 and x.shape[1] == 1
        y: NDArray[Any] = run(matrix, builtin.spmv, (None, x[:, 0] if is_column else x, 1.0, 0.0))
        return y[:, None] if is_column else y

    def rmatvec(self, x: ArrayLike) -> NDArray[Any]:
        """Returns `A.T @ x` in the manner of `matvec`."""
        return self.T.matvec(x)

    def with_values(
        self, values: Any, order: Literal["given", "csr"] | None = None, *, stream: Any = None
    ) -> "SparseMatrix":
        """Returns a matrix that shares this one's pattern and plans, with a copy of `values`.

        They are on the host, or on the device, where they are read on `stream`. With
        `order="given"` they are listed as the first values were. With `order="csr"` they are listed
        as `to_scipy().data` is. No `order` means "given", and warns if the two differ.

            doubled = A.with_values(2 * A.to_scipy().data, order="csr")
        """
        matrix = opened(self)
        if not isinstance(order, str | None) or order not in (None, "given", "csr"):
            raise InputError(f'order must be "given" or "csr", not {order!r}')
        if order is None and matrix.pattern.has_two_orders:
            warn(
                "this matrix's entries were not given in CSR order, and with_values takes values "
                'in the order given; pass order="given" to confirm that, or order="csr" for the '
                "order of to_scipy().data and sddmm(out=)"
            )
        arrays = CallArrays(matrix, stream, [values])
        shared = arrays.shared("values", values, matrix.dtype)
        if shared is None:
            return SparseMatrix(matrix.with_host_values(values, order == "csr"))
        return SparseMatrix(matrix.with_device_values(shared, order == "csr", arrays.stream))

    def diagonal(self) -> NDArray[Any]:
        """Returns the main diagonal, on the host, with zeros where nothing is stored."""
        return opened(self).diagonal()

    def to_scipy(self) -> "csr_array[Any, tuple[int, int]]":
        """Returns a copy in canonical CSR, or with no plan a copy of the arrays as they are.

        SciPy has no 16-bit floats, so those widen to float32.
        """
        return opened(self).to_csr().to_scipy()

    def explain(self) -> str:
        """Returns text for people: each computation that has run, its schedule, and the reasons.

        Before any has run, it describes SpMV.

            print(A.explain())
        """
        return "\n".join([repr(self), *explanation(opened(self))])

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


def opened(A: SparseMatrix) -> Matrix:
    if not isinstance(A, SparseMatrix):
        raise InputError(f"A must come from sparse.upload or its kin, not be a {type(A).__name__}")
    matrix = A._matrix
    if matrix is None:
        raise InputError("the matrix is closed")
    return matrix
