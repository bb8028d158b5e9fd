"""Complex matrices and vectors, against SciPy's."""

import io

import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg

from sparsewave import sparse
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.devices import open_device
from tests.support.algebra import (
    EMULATOR,
    Wrapped,
    assert_same,
    assert_solves,
    random_matrix,
    system_for,
)


def complex_matrix(seed, shape=(6, 9), density=0.4):
    rng = np.random.default_rng(seed)
    return random_matrix(rng, shape, density) + 1j * random_matrix(rng, shape, density)


def dense(*shape):
    return complex_matrix(7, (1, np.prod(shape)), 1).toarray().reshape(shape)


@pytest.mark.parametrize("shape", [(0, 3), (4, 0), (20, 45)])
def test_products_and_arithmetic(device, shape):
    a, b, x = complex_matrix(0, shape), complex_matrix(1, shape), dense(shape[1])
    A, B = (sparse.upload(each, device=device) for each in (a, b))
    assert_same((A @ sparse.to_device(x, device=device)).to_numpy(), a @ x)
    assert_same(A + B, a + b)
    assert_same(A * B, a * b)
    assert_same((A - A).toarray(), (a - a).toarray())


@pytest.mark.parametrize(
    "expression",
    [
        *("A @ x", "A @ x.real", "A.real @ x", "A.real @ list(x)", "A @ np.stack([x, 2 * x], 1)"),
        *("x[:6] @ A", "D.T @ A", "A.dot(x[:, None])", "A.T", "A.conj()", "A.imag", "A.real.imag"),
        *("(1 + 2j) * A", "A.real * 1j", "A / 2j", "A * D", "A.real * x", "D - A", "A.real + D"),
        *("A.real - A", "A / (1j * 2 ** D.real)", "A.sum()", "A.sum(0)", "A.trace(1)"),
        *("A.diagonal()", "A.astype('c8')", "A.real.astype('f4') * 1j", "A.real.astype(complex)"),
        *("np.conj(A)", "np.abs(A.real)", "np.transpose(A)", "np.negative(A)"),
        "scipy.sparse.linalg.aslinearoperator(A).H @ x[:6]",
    ],
)
def test_an_expression(expression):
    a = complex_matrix(0)
    found, expected = (
        eval(expression, globals(), {"A": each, "x": dense(9), "D": dense(6, 9)})
        for each in (sparse.upload(a, device=EMULATOR), a)
    )
    assert_same(found, expected)


def test_a_product_of_matrices():
    a, b = complex_matrix(0), complex_matrix(1).T
    A, B = (sparse.upload(each, device=EMULATOR) for each in (a, b))
    assert_same((C := A @ B).toarray(), (a @ b).toarray())
    assert_same(sparse.spgemm(A.real, B, like=C).toarray(), (a.real @ b).toarray())
    mask = sparse.upload(scipy.sparse.eye_array(6), device=EMULATOR)
    assert_same(sparse.spgemm(A, B, mask=mask).toarray(), np.diag((a @ b).diagonal()))


def test_absolute_values_do_not_overflow():
    a = scipy.sparse.csr_array([[3 + 4j, 3e300 - 4e300j, 1e-300j, complex(np.inf, -np.inf)]])
    np.testing.assert_allclose(abs(sparse.upload(a, device=EMULATOR)).toarray(), abs(a).toarray())


@pytest.mark.parametrize("alpha, beta", [(2, 0), (1, -2), (1j, 2 + 1j)])
@pytest.mark.parametrize("is_real", [False, True])
def test_alpha_beta_and_out(alpha, beta, is_real):
    a, x = complex_matrix(0, (9, 9)), dense(9)
    a = a.real if is_real else a
    A, expected = sparse.upload(a, device=EMULATOR), alpha * (a @ x) + beta * x
    strided, shared = np.repeat(x, 2)[::2], sparse.to_device(x, device=EMULATOR)
    assert sparse.spmv(A, x, alpha=alpha, beta=beta, out=strided) is strided
    sparse.spmv(A, shared, alpha=alpha, beta=beta, out=shared)
    assert_same(strided, expected)
    assert_same(shared.to_numpy(), expected)


def test_operands_on_the_device():
    a, X = complex_matrix(0), dense(2, 6)
    A, on_device = sparse.upload(a, device=EMULATOR), sparse.to_device(X, device=EMULATOR)
    assert_same((on_device @ A).to_numpy(), X @ a)
    assert_same((A @ sparse.to_device(np.ones(9), device=EMULATOR)).to_numpy(), a.sum(1))
    assert_same(DeviceArray.from_dlpack(on_device, open_device(EMULATOR), 0).to_numpy(), X)
    assert_same(sparse.upload_csr(A.indptr, A.indices, A.data, A.shape), a)
    assert_same(A.with_values(A.conj().data), a.conj())
    assert_same(A.rmatvec(X[0]), a.T.conj() @ X[0])


def test_duplicates_add_up():
    A = sparse.upload_csr([0, 3], [1, 0, 1], [1j, 2, 3 + 1j], (1, 2), "complex64", EMULATOR)
    assert_same(A.toarray(), np.array([[2, 3 + 2j]], "c8"))
    assert_same(A.with_values([1, 1j, 2j], "given").toarray(), np.array([[1j, 1 + 2j]], "c8"))


@pytest.mark.parametrize("name", ["cg", "bicgstab", "gmres"])
def test_a_solver_follows_scipys(name):
    (a, b), ours, theirs = system_for(name, 12), [], []
    upper = 1j * scipy.sparse.triu(a, 1)
    a = a + upper + upper.T.conj() if name == "cg" else a + upper + 2j * scipy.sparse.eye_array(12)
    A, b = sparse.upload(a, device=EMULATOR), b + 1j * b[::-1]
    options = {"rtol": 1e-2} | ({"callback_type": "pr_norm"} if name == "gmres" else {})
    M = sparse.linalg.jacobi(A)
    x, info = getattr(sparse.linalg, name)(A, b, M=M, callback=ours.append, **options)
    assert_solves(a, x, b, info, 1e-2)
    M = scipy.sparse.diags_array(1 / a.diagonal())
    getattr(scipy.sparse.linalg, name)(
        a, b, M=M, callback=lambda each: theirs.append(each.copy()), **options
    )
    assert len(theirs) in (len(ours), len(ours) - 1)
    np.testing.assert_allclose(ours[: len(theirs)], theirs, rtol=1e-8)


def test_a_real_matrix_and_preconditioner_solve_for_a_complex_b():
    (a, _), b = system_for("cg", 6), dense(6)
    M = sparse.upload(scipy.sparse.csr_array(np.linalg.inv(a.toarray())), device=EMULATOR)
    x, info = sparse.linalg.cg(
        sparse.upload(a, device=EMULATOR), b, M=Wrapped(M._matrix), maxiter=1
    )
    assert_solves(a, x, b, info, 1e-10)


def test_a_quantum_state_evolves():
    h, state = system_for("cg", 4)[0] / 50, dense(4)
    found = scipy.sparse.linalg.expm_multiply(-1j * sparse.upload(h, device=EMULATOR), state)
    np.testing.assert_allclose(found, scipy.sparse.linalg.expm_multiply(-1j * h, state))


def test_a_file_gives_its_own_kind_of_type():
    a, file = complex_matrix(0), io.BytesIO()
    scipy.sparse.save_npz(file, a)
    assert_same(sparse.read(io.BytesIO(file.getvalue()), device=EMULATOR), a.astype("c8"))


def test_dropping_the_imaginary_part_warns():
    with pytest.warns(UserWarning, match="drops the matrix's imaginary part"):
        real = sparse.upload(a := complex_matrix(0), device=EMULATOR).astype(float)
    assert_same(real, a.real)


@pytest.mark.parametrize(
    "expression, message",
    [
        ("sparse.softmax(A)", "A is complex, but this operation takes only a real matrix"),
        ("sparse.upload(a, 'float64', EMULATOR)", 'takes them as dtype="complex128"'),
        ("sparse.to_device(x, 'float32', EMULATOR)", "unsupported in float32"),
        ("sparse.to_device(x, 'int32', EMULATOR)", "complex values are unsupported"),
        ("A.real.with_values(a.data)", "complex values are unsupported"),
        ("sparse.spmv(A, x, out=np.zeros(6))", "out has type float64"),
        ("A @ x[1:]", r"x has shape \(8,\)"),
        ("sparse.spmv(A.astype('c8'), x)", "x has type complex128"),
        ("A.real.astype('f2') @ x", "x is complex, but the matrix has float16"),
        (
            "sparse.linalg.cg(sparse.upload(a.real[:, :6], device=EMULATOR), x.real[:6], x[:6])",
            "x0 is",
        ),
    ],
)
def test_no_imaginary_part_is_lost_in_silence(expression, message):
    a = complex_matrix(0)
    with pytest.raises(sparse.SparseWaveError, match=message):
        eval(expression, globals(), {"A": sparse.upload(a, device=EMULATOR), "a": a, "x": dense(9)})
