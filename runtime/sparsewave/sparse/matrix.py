"""The matrix that users hold."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray
from scipy._lib._sparse import SparseABC, issparse

from sparsewave.bundle.errors import InputError, warn
from sparsewave.runtime.algebra import dense_elements, entrywise
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.calls.conversions import narrowed
from sparsewave.runtime.calls.explanation import explanation
from sparsewave.runtime.calls.operands import CallArrays, host_array, is_on_device
from sparsewave.runtime.calls.uploads import GivenMatrix
from sparsewave.runtime.execution import dense
from sparsewave.runtime.matrices.values import value_type
from sparsewave.runtime.operations import arithmetic
from sparsewave.runtime.operations.operation import SparseOperation
from sparsewave.runtime.patterns.matrix import Matrix
from sparsewave.sparse import operators
from sparsewave.sparse.operators import unsupported

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def _refusal(what: str) -> Callable[..., NoReturn]:
    def refuse(*_: object) -> NoReturn:
        raise unsupported(what)

    return refuse


@SparseABC.register  # Or SciPy's `expm_multiply` would subtract a dense identity from it.
class SparseMatrix:
    """An immutable sparse matrix on a device, from `read`, `upload` or `upload_csr`.

    Its operators mean what those of `scipy.sparse.csr_array` do, and run on the device.
    `close()`, a `with` block or collection frees its memory. Threads may share it.
    """

    __array_ufunc__ = None  # NumPy must not wrap it in an array of objects.
    ndim, format = 2, "csr"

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

    @property
    def data(self) -> DeviceArray:
        """The values in canonical CSR. Like `indices` and `indptr`, it is a copy on the device."""
        return self._copy_of(opened(self).canonical().values.on_device)

    @property
    def indices(self) -> DeviceArray:
        return self._copy_of(opened(self).canonical().pattern.array("columns"))

    @property
    def indptr(self) -> DeviceArray:
        return self._copy_of(opened(self).canonical().pattern.array("offsets"))

    def __matmul__(self, x: Any) -> Any:
        if issparse(x):
            return SparseMatrix(operators.sparse_product(opened(self), self._peer(x)))
        return operators.product(opened(self), x)

    def __rmatmul__(self, x: Any) -> Any:
        return operators.left_product(x, opened(self))

    def __add__(self, other: Any) -> Any:
        return self._plus(other, arithmetic.add, 1.0)

    def __sub__(self, other: Any) -> Any:
        return self._plus(other, arithmetic.subtract, -1.0)

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __neg__(self) -> "SparseMatrix":
        return self * -1

    def __abs__(self) -> "SparseMatrix":
        return SparseMatrix(entrywise.mapped(opened(self).canonical(), arithmetic.absolute))

    def __truediv__(self, other: Any) -> "SparseMatrix":
        if issparse(other):
            raise unsupported("division by a sparse matrix")
        return SparseMatrix(operators.weighted(opened(self), other, arithmetic.divide))

    def multiply(self, other: Any) -> "SparseMatrix":
        """Returns `A * other`, element by element, for a number, a matrix or a dense array.

        scaled_rows = A.multiply(weights[:, None])
        """
        matrix = opened(self)
        if issparse(other):
            return SparseMatrix(operators.combined(matrix, self._peer(other), arithmetic.multiply))
        return SparseMatrix(operators.weighted(matrix, other, arithmetic.multiply))

    __radd__ = __add__
    __mul__ = __rmul__ = multiply
    __rtruediv__ = _refusal("division by a sparse matrix")
    __pow__ = _refusal("**")
    __lt__ = __le__ = __gt__ = __ge__ = _refusal("comparing a matrix's elements")
    __getitem__ = __setitem__ = _refusal("indexing")

    def dot(self, other: Any) -> Any:
        """Returns `A @ other`, or `A * other` for a number. A host array goes to `matvec`."""
        if operators.is_number(other):
            return self * other
        return self @ other if issparse(other) or is_on_device(other) else self.matvec(other)

    def matvec(self, x: ArrayLike) -> Any:
        """Returns `A @ x` for SciPy's solvers: x is on the host, and is rounded to `dtype`.

        solution, status = scipy.sparse.linalg.cg(A, b)
        """
        x = narrowed("x", host_array("x", x), opened(self))
        return (self @ x[:, 0])[:, None] if x.shape[1:] == (1,) else self @ x

    def matmat(self, X: Any) -> Any:
        """Returns `A.dot(X)`, which is one SpMM for a block of vectors."""
        return self.dot(X)

    def rmatvec(self, x: ArrayLike) -> Any:
        """Returns `A.T.conj().matvec(x)`."""
        return self.T.conj().matvec(x)

    def sum(self, axis: Any = None, dtype: DTypeLike | None = None, out: None = None) -> Any:
        """Returns on the host the sum of all elements, or along an `axis`, in `dtype` if given.

        degrees = A.sum(axis=1)
        """
        if out is not None:
            raise unsupported("sum with out")
        return operators.summed(opened(self if dtype is None else self.astype(dtype)), axis)

    def trace(self, offset: int = 0) -> Any:
        """Returns the sum of `diagonal(offset)`."""
        return operators.total(opened(self), operators.diagonal(opened(self), offset))

    def diagonal(self, k: int = 0) -> NDArray[Any]:
        """Returns on the host the elements `A[i, i + k]`, with zeros where nothing is stored."""
        return operators.diagonal(opened(self), k).to_numpy()

    def conj(self, copy: bool = True) -> "SparseMatrix":
        """Returns the complex conjugate. A matrix is immutable, so `copy` changes nothing."""
        return SparseMatrix(opened(self))

    def astype(
        self, dtype: DTypeLike, casting: Any = "unsafe", copy: bool = True
    ) -> "SparseMatrix":
        """Returns the matrix with its values rounded to `dtype`, if NumPy's `casting` allows that.

        precise = A.astype("float64")
        """
        dtype = value_type(dtype)
        if not np.can_cast(self.dtype, dtype, casting):
            raise InputError(f"casting={casting!r} does not convert {self.dtype} to {dtype}")
        return SparseMatrix(entrywise.converted(opened(self).canonical(), dtype))

    def toarray(self) -> NDArray[Any]:
        """Returns the dense matrix, on the host."""
        return dense_elements.densified(opened(self).canonical()).to_numpy()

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

    def to_scipy(self) -> "csr_array[Any, tuple[int, int]]":
        """Returns a copy in canonical CSR, or with no plan a copy of the arrays as they are.

        SciPy has no 16-bit floats, so those widen to float32.
        """
        return opened(self).to_csr().to_scipy()

    def asformat(self, format: str | None, copy: bool = False) -> Any:
        """Returns `to_scipy()` in that format. SciPy's constructors call this, and `tocsc`."""
        return self.to_scipy().asformat(format)

    def tocsc(self, copy: bool = False) -> Any:
        return self.asformat("csc")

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

    if not TYPE_CHECKING:  # A type checker would accept every name.

        def __getattr__(self, name: str) -> NoReturn:
            raise AttributeError(f"a SparseMatrix has no '{name}'; {operators.ON_THE_HOST}")

    def _plus(self, other: Any, operation: SparseOperation, sign: float) -> Any:
        matrix = opened(self)
        if issparse(other):
            return SparseMatrix(operators.combined(matrix, self._peer(other), operation))
        if not operators.is_number(other):
            return operators.plus_dense(matrix, sign, other)
        if other != 0:
            raise unsupported("adding a number other than 0 to a sparse matrix")
        return SparseMatrix(matrix.canonical())

    def _peer(self, other: Any) -> Matrix:
        """Returns another sparse operand. One of SciPy's goes to this matrix's device."""
        if isinstance(other, SparseMatrix):
            return opened(other)
        matrix = opened(self)
        return GivenMatrix.of(other).uploaded(
            None, matrix.device.name, None, matrix.pattern.kernels
        )

    def _copy_of(self, array: DeviceArray) -> DeviceArray:
        """DLPack cannot make PyTorch or CuPy leave an array as it is, and kernels trust ours."""
        setup = opened(self).pattern.setup
        copy = setup.allocate(array.layout)
        dense.copy(setup.kernels, array, copy, setup.stream)
        return copy


def opened(A: SparseMatrix, name: str = "A") -> Matrix:
    if not isinstance(A, SparseMatrix):
        raise InputError(
            f"{name} must come from sparse.upload or its kin, not be a {type(A).__name__}"
        )
    matrix = A._matrix
    if matrix is None:
        raise InputError("the matrix is closed")
    return matrix
