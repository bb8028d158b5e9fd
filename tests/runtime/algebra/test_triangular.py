import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg

from sparsewave import sparse
from sparsewave.runtime.algebra.triangular import LevelSchedule
from sparsewave.runtime.devices import open_device
from sparsewave.runtime.emulator.dispatch import Dispatch
from sparsewave.sparse.linalg import ilu0, jacobi, spsolve_triangular
from tests.support.algebra import plain_ilu0
from tests.support.devices import each_wide_float, one_wave_size


def dominant(rng, size, density, dtype="float32"):
    """Returns a matrix whose triangles and incomplete factors are well conditioned."""
    dense = rng.uniform(-1, 1, (size, size)) * (rng.random((size, size)) < density)
    dense /= np.maximum(abs(dense).sum(axis=1, keepdims=True), 1)
    np.fill_diagonal(dense, rng.choice([-3, 2], size))
    return dense.astype(dtype)


def upload(dense, device):
    return sparse.upload(scipy.sparse.csr_array(dense), device=device)


def assert_close(found, expected):
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    assert np.allclose(found, expected, rtol=0, atol=50 * np.finfo(found.dtype).eps)


@each_wide_float
@pytest.mark.parametrize("seed", range(4))
def test_random_solves_are_scipys(device, dtype, seed, shuffle):
    rng, lower, unit = np.random.default_rng(seed), seed % 2 == 0, seed >= 2
    size = rng.integers(70, 150)
    dense = (np.tril if lower else np.triu)(dominant(rng, size, 4 / size, dtype))
    if unit:
        dense[::2] *= 1 - np.eye(size)[::2]
    b = rng.uniform(-1, 1, (size, 3) if seed in (1, 2) else size).astype(dtype)
    options = {"lower": lower, "unit_diagonal": unit}
    shuffle(seed)
    expected = scipy.sparse.linalg.spsolve_triangular(scipy.sparse.csr_array(dense), b, **options)
    assert_close(spsolve_triangular(upload(dense, device), b, **options), expected)


@each_wide_float
def test_rows_of_every_width_give_the_same_bits_in_any_order(device, dtype, shuffle, monkeypatch):
    rng, size = np.random.default_rng(0), 300
    density = np.zeros((size, 1))
    density[-9:, 0] = [1, 0.01, 0.02, 0.04, 0.08, 0.16, 0.3, 0.6, 1]
    dense, b = np.tril(dominant(rng, size, density, dtype)), rng.random(size, dtype)
    first = spsolve_triangular(upload(dense, device), b)
    assert_close(first, np.linalg.solve(dense, b))
    # With one block on the chip at a time, a wait for any other block would never end.
    monkeypatch.setattr(Dispatch, "blocks_per_batch", 1)
    shuffle(4)
    assert spsolve_triangular(upload(dense, device), b).tobytes() == first.tobytes()


@each_wide_float
@pytest.mark.parametrize("size, density", [(90, 0.04), (24, 0.7)])
def test_ilu0_is_that_of_a_plain_loop(device, dtype, size, density, shuffle):
    rng = np.random.default_rng(size)
    dense, b = dominant(rng, size, density, dtype), rng.random(size, dtype)
    lower, upper = plain_ilu0(dense)
    shuffle(size + 2)
    assert_close(ilu0(upload(dense, device)) @ b, np.linalg.solve(lower @ upper, b))


@one_wave_size
def test_complex_values(device, shuffle):
    rng, size = np.random.default_rng(0), 40
    dense = dominant(rng, size, 0.3) * np.exp(2j * np.pi * rng.random((size, size), np.float32))
    dense[0, 0], (lower, upper) = 2j, plain_ilu0(dense[1:, 1:])
    b = np.complex64(rng.random((size, 2)) + 1j * rng.random((size, 2)))
    shuffle(2)
    for triangle, sides in (np.tril(dense), b), (np.tril(dense), b.real), (np.tril(abs(dense)), b):
        x = spsolve_triangular(upload(triangle, device), sides)
        assert_close(x, np.linalg.solve(triangle, sides))
    M = ilu0(upload(dense[1:, 1:], device))
    assert_close(M @ b[1:, 0], np.linalg.solve(lower @ upper, b[1:, 0]))
    on_device = sparse.to_device(real := b[1:, 0].real, device=device)
    assert_close((M @ on_device).to_numpy(), np.linalg.solve(lower @ upper, real))
    triangle = np.tril(abs(dense))  # SciPy's solvers hand a real preconditioner complex vectors.
    assert_close(ilu0(upload(triangle, device)) @ b[:, 0], np.linalg.solve(triangle, b[:, 0]))


@one_wave_size
def test_a_pattern_is_analysed_once_and_a_device_b_stays_there(device, monkeypatch):
    A = upload(np.float32([[2, 0], [1, 4]]), device)
    b = sparse.to_device(np.float32([2, 9]), device=device)
    assert spsolve_triangular(A, b).to_numpy().tolist() == [1, 2]
    monkeypatch.delattr(LevelSchedule, "__init__")
    assert spsolve_triangular(A.with_values([1, 1, 1]), b).to_numpy().tolist() == [2, 7]


@one_wave_size
def test_applying_ilu0_neither_allocates_nor_waits(device, monkeypatch):
    M = ilu0(upload(np.float32([[2, 1], [1, 4.5]]), device))
    b, x = (sparse.to_device(np.float32([4, 10]), device=device) for _ in range(2))
    M._enqueue(b, x, 0)
    with monkeypatch.context() as patch:
        for name in ("allocate", "synchronize", "read"):
            patch.setattr(open_device(device), name, None)
        M._enqueue(x, b, 0)
    assert b.to_numpy().tolist() == [0.3125, 0.375]


@one_wave_size
def test_every_nan_passes_through(device):
    """One of them has the bits that mark a result as not yet there."""
    A = upload(np.float32([[1, 0, 0], [1, 1, 0], [0, 0, 1]]), device)
    b = np.int32([-1, 0, 0]).view(np.float32)
    assert np.isnan(spsolve_triangular(A, b)).tolist() == [True, True, False]


@one_wave_size
def test_nothing_to_solve(device):
    empty = upload(np.zeros((0, 0), np.float32), device)
    assert spsolve_triangular(empty, np.zeros(0, np.float32)).shape == (0,)
    assert (ilu0(empty) @ np.zeros(0, np.float32)).shape == (0,)
    identity = upload(np.zeros((2, 2), np.float32), device)
    assert spsolve_triangular(identity, np.float32([1, 2]), unit_diagonal=True).tolist() == [1, 2]
    assert spsolve_triangular(identity, np.zeros((2, 0), np.float32), unit_diagonal=True).size == 0


@one_wave_size
def test_a_bad_pivot_is_an_error_that_names_its_row(device):
    b, gap = np.ones(3, np.float32), upload(np.float32([[1, 0, 0], [1, 0, 0], [0, 1, 0]]), device)
    zero = upload(np.eye(3, dtype=np.float32), device).with_values([1, 1, 0])
    for call, message in [
        (lambda: spsolve_triangular(gap, b), "row 1 stores no diagonal entry"),
        (lambda: spsolve_triangular(zero, b), "the diagonal entry of row 2 is zero"),
        (lambda: ilu0(gap), "row 1 stores none"),
        (lambda: jacobi(gap), "zero or missing in row 1"),
        (lambda: ilu0(upload(np.ones((3, 3), np.float32), device)), "pivot of row 1 is zero"),
    ]:
        with pytest.raises(np.linalg.LinAlgError, match=message):
            call()


@one_wave_size
def test_other_bad_input_is_refused(device):
    A, b = upload(np.float32([[1, 0], [2, 3]]), device), np.ones(2, np.float32)
    half = sparse.upload(A.to_scipy(), "float16", device)
    for call, message in [
        (lambda: spsolve_triangular(A, b, lower=False), "row 1 has an entry below the diagonal"),
        (lambda: spsolve_triangular(A, b[:1]), r"b has shape \(1,\), but needs 2 rows"),
        (lambda: spsolve_triangular(half, b), "needs float32 or a wider type"),
        (lambda: ilu0(upload(np.ones((1, 2)), device)), "needs a square matrix"),
        (lambda: ilu0(A).T @ b, "has no transpose"),
    ]:
        with pytest.raises(sparse.SparseWaveError, match=message):
            call()
