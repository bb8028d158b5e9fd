"""The matrix that users hold."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, NoReturn, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sparsewave.bundle.errors import InputError, warn
from sparsewave.runtime.algebra import entrywise
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.calls.conversions import narrowed
from sparsewave.runtime.calls.explanation import explanation
from sparsewave.runtime.calls.operands import CallArrays, host_array, is_on_device
from sparsewave.runtime.calls.uploads import GivenMatrix, parts_of_values
from sparsewave.runtime.execution import dense
from sparsewave.runtime.execution.setup import Setup
from sparsewave.runtime.matrices.values import holding, joined_on_host, matrix_type
from sparsewave.runtime.operations import arithmetic
from sparsewave.runtime.operations.operation import SparseOperation
from sparsewave.runtime.patterns.matrix import Matrix, Parts
from sparsewave.sparse import operators
from sparsewave.sparse.operators import canonical, is_sparse, unsupported

if TYPE_CHECKING:
    from scipy.sparse import csr_array


_METHODS_OF_UFUNCS: dict[np.ufunc, tuple[str, ...]] = {
    np.absolute: ("__abs__",),
    np.conjugate: ("conj",),
    np.negative: ("__neg__",),
    np.add: ("__add__", "__radd__"),
    np.subtract: ("__sub__", "__rsub__"),
    np.multiply: ("__mul__", "__rmul__"),
    np.divide: ("__truediv__", "__rtruediv__"),
    np.matmul: ("__matmul__", "__rmatmul__"),
}
"""The method for a matrix that is the first operand, and for one that is the second."""


def _refusal(what: str) -> Callable[..., NoReturn]:
    def refuse(*_: object) -> NoReturn:
        raise unsupported(what)

    return refuse


class SparseMatrix:
    """An immutable sparse matrix on a device, from `read`, `upload` or `upload_csr`.

    Its operators mean what those of `scipy.sparse.csr_array` do, and run on the device.
    `close()`, a `with` block or collection frees its memory. Threads may share it.
    """

    ndim, format = 2, "csr"
    _kept_adjoint: "SparseMatrix | None" = None

    def __init__(self, matrix: Matrix, *imaginary: Matrix) -> None:
        self._matrix: Matrix | None = matrix
        self._imaginary, self._shape, self._nnz = imaginary, matrix.shape, matrix.nnz
        self._dtype = entrywise.type_of((matrix, *imaginary))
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
        return SparseMatrix(*operators.transposed(parts_of(self)))

    @property
    def real(self) -> "SparseMatrix":
        return SparseMatrix(parts_of(self)[0])

    @property
    def imag(self) -> "SparseMatrix":
        real, *imaginary = parts_of(self)
        return SparseMatrix(*imaginary or [entrywise.zeros_like(real.canonical())])

    @property
    def data(self) -> DeviceArray:
        """The values in canonical CSR. Like `indices` and `indptr`, it is a copy on the device."""
        parts = canonical(parts_of(self))
        return self._copy_of(operators.joined(parts, entrywise.values_of(parts)))

    @property
    def indices(self) -> DeviceArray:
        return self._copy_of(canonical(parts_of(self))[0].pattern.arrays["columns"])

    @property
    def indptr(self) -> DeviceArray:
        return self._copy_of(canonical(parts_of(self))[0].pattern.arrays["offsets"])

    def __matmul__(self, x: Any) -> Any:
        if is_sparse(x):
            return SparseMatrix(*operators.sparse_product(parts_of(self), self._peer(x)))
        if isinstance(x, np.ndarray):  # From 1.18 on, SciPy's solvers call this for `matvec`.
            return self.matvec(x)
        return operators.product(parts_of(self), x)

    def __rmatmul__(self, x: Any) -> Any:
        if is_sparse(x):
            return SparseMatrix(*self._peer(x)) @ self
        return operators.left_product(
            self._rounded(x) if isinstance(x, np.ndarray) else x, parts_of(self)
        )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        """NumPy calls this for `np.conj(A)` and its kin, and for an array left of an operator."""
        name = f"numpy.{ufunc.__name__}"
        if method != "__call__" or ufunc not in _METHODS_OF_UFUNCS:
            raise unsupported(name if method == "__call__" else f"{name}.{method}")
        if options:
            raise unsupported(f"{name} in place or with options")
        place = 0 if inputs[0] is self else 1
        others = inputs[:place] + inputs[place + 1 :]
        return getattr(self, _METHODS_OF_UFUNCS[ufunc][place])(*others)

    def __add__(self, other: Any) -> Any:
        return self._plus(other, arithmetic.add, 1.0)

    def __sub__(self, other: Any) -> Any:
        return self._plus(other, arithmetic.subtract, -1.0)

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __neg__(self) -> "SparseMatrix":
        return self * -1

    def __abs__(self) -> "SparseMatrix":
        return SparseMatrix(*entrywise.absolute(canonical(parts_of(self))))

    def __truediv__(self, other: Any) -> "SparseMatrix":
        if is_sparse(other):
            raise unsupported("division by a sparse matrix")
        return SparseMatrix(*operators.weighted(parts_of(self), other, arithmetic.divide))

    def multiply(self, other: Any) -> "SparseMatrix":
        """Returns `A * other`, element by element, for a number, a matrix or a dense array.

        scaled_rows = A.multiply(weights[:, None])
        """
        parts = parts_of(self)
        if is_sparse(other):
            return SparseMatrix(*operators.combined(parts, self._peer(other), arithmetic.multiply))
        return SparseMatrix(*operators.weighted(parts, other, arithmetic.multiply))

    def __rmul__(self, other: Any) -> "SparseMatrix":
        if is_sparse(other):  # A csr_matrix means @ by it, and a csr_array means multiply.
            raise InputError(
                f"{type(other).__name__} * A is ambiguous; write B @ A or A.multiply(B)"
            )
        return self.multiply(other)

    def __eq__(self, other: object) -> bool:
        """Our matrices compare by identity. `A != 0` must not pass for a mask, as True would."""
        if isinstance(other, SparseMatrix):
            return self is other
        if operators.is_number(other) or hasattr(other, "shape"):
            raise unsupported("comparing a matrix's elements")
        return NotImplemented

    __hash__ = object.__hash__
    __radd__ = __add__
    __mul__ = multiply
    __rtruediv__ = _refusal("division by a sparse matrix")
    __pow__ = _refusal("**")
    __round__ = _refusal("round")
    __lt__ = __le__ = __gt__ = __ge__ = _refusal("comparing a matrix's elements")
    __getitem__ = __setitem__ = _refusal("indexing")

    def dot(self, other: Any) -> Any:
        """Returns `A @ other`, or `A * other` for a number. An array goes to `matvec`."""
        if operators.is_number(other):
            return self * other
        return self @ other if is_sparse(other) else self.matvec(other)

    def matvec(self, x: Any) -> Any:
        """Returns `A @ x` for the solvers of SciPy and CuPy, as an array of their own.

        An x on the host is rounded to A's precision.

            solution, status = scipy.sparse.linalg.cg(A, b)
        """
        if is_on_device(x):
            out = None
            if type(x).__module__.partition(".")[0] == "cupy":
                out = type(x)((self._shape[0], *x.shape[1:]), holding(self._dtype, x.dtype))
            return operators.product(parts_of(self), x, out=out)
        parts, x = parts_of(self), self._rounded(x)
        if x.shape[1:] == (1,):
            return operators.product(parts, x[:, 0])[:, None]
        return operators.product(parts, x)

    def matmat(self, X: Any) -> Any:
        """Returns `A.dot(X)`, which is one SpMM for a block of vectors."""
        return self.dot(X)

    def rmatvec(self, x: Any) -> Any:
        """Returns `A.T.conj().matvec(x)`."""
        return self._adjoint.matvec(x)

    def sum(self, axis: Any = None, dtype: DTypeLike | None = None, out: None = None) -> Any:
        """Returns on the host the sum of all elements, or along an `axis`, in `dtype` if given.

        degrees = A.sum(axis=1)
        """
        if out is not None:
            raise unsupported("sum with out")
        return operators.summed(parts_of(self if dtype is None else self.astype(dtype)), axis)

    def trace(self, offset: int = 0) -> Any:
        """Returns the sum of `diagonal(offset)`."""
        return operators.total(parts := parts_of(self), operators.diagonal(parts, offset))

    def diagonal(self, k: int = 0) -> NDArray[Any]:
        """Returns on the host the elements `A[i, i + k]`, with zeros where nothing is stored."""
        return operators.joined(parts := parts_of(self), operators.diagonal(parts, k)).to_numpy()

    def transpose(self, axes: Any = None, copy: bool = False) -> "SparseMatrix":
        """Returns `T`. Without it, `np.transpose` would wrap the matrix, and leave it as it is."""
        if axes is not None and tuple(axes) != (1, 0):
            raise InputError(f"axes must be None or (1, 0), not {axes!r}")
        return self.T

    def conj(self, copy: bool = True) -> "SparseMatrix":
        """Returns the complex conjugate. A matrix is immutable, so `copy` changes nothing."""
        return SparseMatrix(*entrywise.conjugate(canonical(parts_of(self))))

    def astype(
        self, dtype: DTypeLike, casting: Any = "unsafe", copy: bool = True
    ) -> "SparseMatrix":
        """Returns the matrix with its values rounded to `dtype`, if NumPy's `casting` allows that.

        precise = A.astype("float64")
        """
        dtype = matrix_type(dtype)
        if not np.can_cast(self.dtype, dtype, casting):
            raise InputError(f"casting={casting!r} does not convert {self.dtype} to {dtype}")
        if self._imaginary and dtype.kind != "c":
            warn(f"{dtype} drops the matrix's imaginary part; A.real does so without a warning")
        return SparseMatrix(*entrywise.converted(parts_of(self), dtype))

    def toarray(self, order: Literal["C", "F"] | None = None, out: None = None) -> NDArray[Any]:
        """Returns the dense matrix on the host, row-major unless `order` is "F"."""
        if out is not None:
            raise unsupported("toarray with out")
        if not isinstance(order, str | None) or order not in (None, "C", "F"):
            raise InputError(f'order must be "C" or "F", not {order!r}')
        return np.asarray(operators.densified(parts_of(self)).to_numpy(), order=order)

    def with_values(
        self, values: Any, order: Literal["given", "csr"] | None = None, *, stream: Any = None
    ) -> "SparseMatrix":
        """Returns a matrix that shares this one's pattern and plans, with a copy of `values`.

        They are on the host, or on the device, where they are read on `stream`. With
        `order="given"` they are listed as the first values were. With `order="csr"` they are listed
        as `to_scipy().data` is. No `order` means "given", and warns if the two differ.

            doubled = A.with_values(2 * A.to_scipy().data, order="csr")
        """
        matrix = parts_of(self)[0]
        if not isinstance(order, str | None) or order not in (None, "given", "csr"):
            raise InputError(f'order must be "given" or "csr", not {order!r}')
        if order is None and matrix.pattern.has_two_orders:
            warn(
                "this matrix's entries were not given in CSR order, and with_values takes values "
                'in the order given; pass order="given" to confirm that, or order="csr" for the '
                "order of to_scipy().data and sddmm(out=)"
            )
        arrays = CallArrays(matrix, stream, [values])
        shared = arrays.shared("values", values, self._dtype)
        if self._imaginary:
            setup = Setup(matrix.device, matrix.pattern.kernels, arrays.stream)
            given = arrays.array("values", shared) if shared else host_array("values", values, True)
            parts = parts_of_values(setup, given, self._dtype)
        else:
            parts = [shared or values]
        if shared is None:
            return SparseMatrix(*(matrix.with_host_values(each, order == "csr") for each in parts))
        return SparseMatrix(
            *(matrix.with_device_values(each, order == "csr", arrays.stream) for each in parts)
        )

    def to_scipy(self) -> "csr_array[Any, tuple[int, int]]":
        """Returns a copy in canonical CSR, or with no plan a copy of the arrays as they are.

        SciPy has no 16-bit floats, so those widen to float32.
        """
        real, *imaginary = parts_of(self)
        csr = real.to_csr()
        for part in imaginary:
            csr = replace(csr, values=joined_on_host(csr.values, part.values.on_device.to_numpy()))
        return csr.to_scipy()

    def asformat(self, format: str | None, copy: bool = False) -> Any:
        """Returns `to_scipy()` in that format, and warns, since it is SciPy that calls this."""
        warn(
            "SciPy copies this matrix to the host, and computes there; to stay on the device, "
            "upload the other operand, and to copy without a warning, call to_scipy()"
        )
        return self.to_scipy().asformat(format)

    def tocsc(self, copy: bool = False) -> Any:
        """Returns `asformat("csc")`, which SciPy's factorizations ask for by this name."""
        return self.asformat("csc")

    def explain(self) -> str:
        """Returns text for people: each computation that has run, its schedule, and the reasons.

        Before any has run, it describes SpMV.

            print(A.explain())
        """
        return "\n".join([repr(self), *explanation(parts_of(self)[0])])

    def close(self) -> None:
        """Frees the device memory that no other matrix shares."""
        self._matrix, self._imaginary, self._kept_adjoint = None, (), None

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

    @property
    def _adjoint(self) -> "SparseMatrix":
        """The conjugate transpose. A complex one is kept, since solvers ask for it at each step."""
        if not self._imaginary:
            return self.T
        self._kept_adjoint = self._kept_adjoint or self.T.conj()
        return self._kept_adjoint

    def _plus(self, other: Any, operation: SparseOperation, sign: float) -> Any:
        parts = parts_of(self)
        if is_sparse(other):
            return SparseMatrix(*operators.combined(parts, self._peer(other), operation))
        if not operators.is_number(other):
            return operators.plus_dense(parts, sign, other)
        if other != 0:
            raise unsupported("adding a number other than 0 to a sparse matrix")
        return SparseMatrix(*canonical(parts))

    def _rounded(self, x: Any) -> NDArray[Any]:
        return narrowed("x", host_array("x", x, may_be_complex=True), parts_of(self)[0])

    def _peer(self, other: Any) -> Parts:
        """Returns another sparse operand. One of SciPy's or CuPy's goes to this matrix's device."""
        if isinstance(other, SparseMatrix):
            return parts_of(other)
        matrix = parts_of(self)[0]
        return GivenMatrix.of(other).uploaded(
            None, matrix.device.name, None, matrix.pattern.kernels
        )

    def _copy_of(self, array: DeviceArray) -> DeviceArray:
        """Returns a copy, since PyTorch and CuPy could write to a view that kernels trust."""
        setup = parts_of(self)[0].pattern.setup
        copy = setup.allocate(array.layout)
        dense.copy(setup.kernels, array, copy, setup.stream)
        return copy


# Unless `issparse(A)` is true, `expm_multiply` subtracts a dense identity from A. SciPy has no
# public way to say so, and before 1.16 no way at all, so nothing else depends on this one.
with contextlib.suppress(ImportError):
    from scipy._lib._sparse import SparseABC

    SparseABC.register(SparseMatrix)


def parts_of(A: SparseMatrix, name: str = "A") -> Parts:
    """Returns an open matrix's real part, followed by its imaginary part if it has one."""
    if not isinstance(A, SparseMatrix):
        raise InputError(
            f"{name} must come from sparse.upload, upload_csr or read, not be a {type(A).__name__}"
        )
    imaginary, matrix = A._imaginary, A._matrix
    if matrix is None:
        raise InputError("the matrix is closed")
    return matrix, *imaginary


def opened(A: SparseMatrix, name: str = "A") -> Matrix:
    """Returns the matrix for an operation that has no complex form."""
    parts = parts_of(A, name)
    if len(parts) > 1:
        raise InputError(
            f"{name} is complex, but this operation takes only a real matrix, such as "
            f"{name}.real or {name}.imag; {operators.ON_THE_HOST}"
        )
    return parts[0]
