"""The iterative solvers, against SciPy's."""

import gc

import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg

from sparsewave import sparse
from sparsewave.runtime.devices import open_device
from sparsewave.runtime.devices.emulator import EmulatorDevice
from sparsewave.sparse import linalg
from tests.support.algebra import EMULATOR, Wrapped, assert_solves, system_for

NAMES = ("cg", "bicgstab", "gmres")
each_solver = pytest.mark.parametrize("name", NAMES)


def solve(name, a, b, **options):
    return getattr(linalg, name)(
        sparse.upload(scipy.sparse.csr_array(a), device=EMULATOR), b, **options
    )


@each_solver
@pytest.mark.parametrize("is_preconditioned", [False, True])
def test_it_takes_the_iterations_that_scipy_does(name, is_preconditioned):
    a, b = system_for(name, 20)
    A, ours, theirs = sparse.upload(a, device=EMULATOR), [], []
    M = linalg.jacobi(A) if is_preconditioned else None
    options = {"rtol": 1e-4} | (
        {"restart": 4, "callback_type": "pr_norm"} if name == "gmres" else {}
    )
    x, info = getattr(linalg, name)(A, b, M=M, callback=ours.append, **options)
    assert_solves(a, x, b, info, 1e-4)
    M = M and scipy.sparse.diags_array(1 / a.diagonal())
    getattr(scipy.sparse.linalg, name)(
        a, b, M=M, callback=lambda each: theirs.append(each.copy()), **options
    )
    assert 0 <= len(ours) - len(theirs) <= (name == "bicgstab")  # SciPy omits a last half step.
    np.testing.assert_allclose(ours[: len(theirs)], theirs, rtol=1e-6)


@each_solver
def test_many_blocks_give_the_same_bits_in_any_order(device, name, monkeypatch):
    a, b = system_for(name, 1100, np.float32)
    A, on_device, results = sparse.upload(a, device=device), sparse.to_device(b, device=device), []
    for seed in (1, 2):
        if isinstance(opened := open_device(device), EmulatorDevice):
            monkeypatch.setattr(opened, "seed", seed)
            monkeypatch.setattr(opened, "cohorts", seed + 1)
        x, info = getattr(linalg, name)(A, on_device, rtol=0.1, M=linalg.jacobi(A))
        results.append(x.to_numpy())
    assert_solves(a, results[0], b, info, 0.1)
    np.testing.assert_array_equal(*results, strict=True)
    assert x.dtype == np.float32


def test_each_kind_of_preconditioner_and_first_guess():
    a, b = system_for("cg", 12)
    A, exact = sparse.upload(a, device=EMULATOR), np.linalg.inv(a.toarray())
    M = sparse.upload(scipy.sparse.csr_array(exact), device=EMULATOR)
    wrapped = Wrapped(M._matrix), Wrapped(M.astype("f4")._matrix)
    for each in (M, M.to_scipy(), M.__matmul__, *wrapped):
        x, info = linalg.cg(A, b[:, None], M=each, maxiter=1)
        assert_solves(a, x, b, info, 1e-5)
    for x0 in ("Mb", exact @ b, sparse.to_device(exact @ b, "f4", EMULATOR)):
        x, info = linalg.cg(A, b, x0, M=M, callback=pytest.fail)
        assert_solves(a, x, b, info, 1e-5)


def test_the_wider_type_wins():
    a, b = system_for("cg", 5, np.float32)
    x, info = solve("cg", a, [1, 2, 3, 4, 5], rtol=1e-12)
    assert_solves(a, x, np.arange(1, 6), info, 1e-12)
    assert linalg.cg(sparse.upload(a, "float16", EMULATOR), b)[0].dtype == np.float32


@each_solver
def test_a_tolerance_beyond_the_type_is_no_success(name):
    a, b = system_for(name, 3, np.float32)
    x, info = solve(name, a, b, rtol=1e-12, maxiter=2 if name == "gmres" else 1000)
    assert 0 < info < 100
    assert_solves(a, x, b, 0, 1e-6)


@each_solver
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "a, b",
    [
        (np.eye(2), [0.0, 0]),
        (np.eye(2), [1, np.nan]),
        (np.eye(2), [1, np.inf]),
        ([[1, np.nan], [0, 1]], [1.0, 1]),
        ([[0.0, 1], [1, 0]], [1.0, 0]),
        ([[1.0, 0], [0, 0]], [0.0, 1]),
        ([[2.0, 0, 1], [1, 3, 0], [0, 1, 2]], [1.0, 0, 0]),
        (np.eye(2), [3.0, 4]),
    ],
)
def test_it_ends_as_scipy_does(name, a, b):
    options = {"x0": np.zeros(len(b)), "maxiter": 3}
    x, info = solve(name, a, b, **options)
    expected, status = getattr(scipy.sparse.linalg, name)(np.array(a), np.array(b), **options)
    assert info == (0 if np.allclose(a @ expected, b) else status)
    if np.isfinite(expected).all() and np.isfinite(a @ np.array(b)).all():
        np.testing.assert_allclose(x, expected, atol=1e-12)
    else:
        assert np.isnan(x).all()


@each_solver
def test_no_unknowns_and_a_zero_b_give_zeros(name):
    assert solve(name, np.eye(0), np.ones(0))[0].shape == (0,)
    assert solve(name, np.eye(2), [0, 0], x0=[1, 2])[0].tolist() == [0, 0]


def test_bicgstab_solves_for_a_tiny_b():
    a, b = system_for("bicgstab", 4)
    x, info = solve("bicgstab", a, b * 1e-40)
    assert_solves(a, x, b * 1e-40, info, 1e-5)


@pytest.mark.parametrize("kind, calls", [("x", 2), ("pr_norm", 4), ("legacy", 2), (None, 2)])
def test_what_the_maxiter_of_gmres_counts(kind, calls):
    seen, options = [], {"restart": 2, "maxiter": 2, "callback_type": kind}
    _, info = solve("gmres", *system_for("gmres", 9), callback=seen.append, **options)
    assert (info, len(seen), np.shape(seen[0])) == (2, calls, (9,) if kind == "x" else ())


def test_a_solve_frees_its_memory_without_the_collector():
    a, b = system_for("cg", 4)
    A, opened = sparse.upload(a, device=EMULATOR), open_device(EMULATOR)
    linalg.gmres(A, b, M=A.dot, maxiter=1)
    gc.collect()
    free = opened.free_memory()
    linalg.gmres(A, b, M=A.dot, maxiter=1)
    assert opened.free_memory() == free


@pytest.mark.parametrize(
    "options, message",
    [
        ({"a": np.ones((2, 3))}, r"must be square, but has shape \(2, 3\)"),
        ({"b": np.ones(3)}, r"b has shape \(3,\)"),
        ({"b": [1e-170, 0]}, "scale the system"),
        ({"b": [1e170, 0]}, "scale the system"),
        ({"x0": np.ones((2, 2))}, r"x0 has shape \(2, 2\)"),
        ({"x0": "b"}, 'a vector or "Mb"'),
        ({"rtol": -1}, "rtol must be 0 or more"),
        ({"atol": np.nan}, "atol must be 0 or more"),
        ({"maxiter": 0}, "maxiter must be a positive integer"),
        ({"restart": 2.5}, "restart must be a positive integer"),
        ({"callback": 1}, "callback must be callable"),
        ({"callback_type": "r"}, "callback_type must be"),
        ({"M": scipy.sparse.linalg.aslinearoperator(np.eye(2))}, "pass A to SciPy's solver"),
        ({"M": lambda r: None}, "the result of M must be a dense array"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(sparse.SparseWaveError, match=message):
        solve("gmres", **{"a": np.eye(2), "b": np.ones(2)} | options)


def test_a_preconditioner_must_fit():
    for size, device, message in ((3, EMULATOR, "M has shape"), (2, "emulator:gfx942", "M is on")):
        M = sparse.upload(scipy.sparse.eye_array(size), device=device)
        with pytest.raises(sparse.SparseWaveError, match=message):
            solve("cg", np.eye(2), np.ones(2), M=M)


def test_jacobi_names_a_row_without_a_diagonal():
    A = sparse.upload(scipy.sparse.csr_array([[2.0, 0, 0], [0, 1, 0], [1, 0, 0]]), device=EMULATOR)
    with pytest.raises(sparse.SparseWaveError, match="zero or missing in row 2"):
        linalg.jacobi(A)
