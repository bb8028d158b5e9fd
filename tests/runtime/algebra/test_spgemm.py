import numpy as np
import pytest
import scipy.sparse

from sparsewave import sparse
from sparsewave.runtime.devices import open_device
from sparsewave.runtime.execution.setup import Setup
from tests.support.devices import each_wide_float, one_wave_size


def with_lengths(rng, lengths, columns, dtype="float32"):
    """Small integers add up exactly in any order, and often cancel."""
    indices = [np.sort(rng.choice(columns, length, replace=False)) for length in lengths]
    indices, offsets = np.concatenate([[], *indices]).astype(int), np.cumsum([0, *lengths])
    values = rng.choice([-2, -1, 1, 2], len(indices)).astype(dtype)
    return scipy.sparse.csr_array((values, indices, offsets), (len(lengths), columns))


def random_matrix(rng, rows, columns, dtype="float32"):
    lengths = np.minimum(rng.geometric(rng.uniform(0.1, 0.6), rows) - 1, columns)
    return with_lengths(rng, lengths, columns, dtype)


def check(product, left, right, pattern=None):
    """SciPy drops the entries that cancel, so the pattern comes from the magnitudes."""
    found = product.to_scipy()
    pattern = (abs(left) @ abs(right) if pattern is None else pattern).sorted_indices()
    assert found.shape == pattern.shape
    assert np.array_equal(found.indptr, pattern.indptr)
    assert np.array_equal(found.indices, pattern.indices)
    assert (found != (left @ right).multiply(pattern != 0)).nnz == 0


def uploaded(device, *matrices):
    return [sparse.upload(matrix, device=device) for matrix in matrices]


@each_wide_float
@pytest.mark.parametrize("seed", range(4))
def test_random_products_are_scipys(device, dtype, seed, shuffle):
    rng = np.random.default_rng(seed)
    rows, inner, columns = rng.integers(1, 60, 3)
    left, right = random_matrix(rng, rows, inner, dtype), random_matrix(rng, inner, columns, dtype)
    mask = random_matrix(rng, rows, columns, dtype)
    A, B, M = uploaded(device, left, right, mask)
    shuffle(seed)
    check(C := A @ B, left, right)
    assert C.dtype == dtype
    check(sparse.spgemm(A, B, mask=M), left, right, mask)
    left.data = rng.permutation(left.data)
    check(sparse.spgemm(A.with_values(left.data), B, like=C), left, right)


@each_wide_float
def test_rows_of_every_size(device, dtype, shuffle):
    """They reach each hash table, bitmaps of several windows, and rows that are cut in pieces."""
    rng = np.random.default_rng(0)
    right = with_lengths(rng, [*rng.integers(0, 6, 1100), 2500, 2300], 500_000, dtype)
    right = scipy.sparse.vstack([right, right[:1100]]).tocsr()
    left = with_lengths(rng, [0, 1, 2, 9, 40, 150, 400, 1100], 2202, dtype).tolil()
    left[2, [1100, 1101]], left[:, 1100][3:] = 1, 0
    left = left.tocsr()
    shuffle(1)
    check(sparse.spgemm(*uploaded(device, left, right)), left, right)


@each_wide_float
def test_the_bits_do_not_depend_on_the_order_of_waves(device, dtype, shuffle):
    rng = np.random.default_rng(1)
    left, right = with_lengths(rng, [3, 20, 40], 40), with_lengths(rng, [5] * 20 + [300] * 20, 700)
    left, right = (each.astype(dtype) for each in (left, right))
    for each in left, right:
        each.data = rng.standard_normal(each.nnz, dtype)
    A, B = uploaded(device, left, right)
    first = (A @ B).to_scipy()
    assert np.allclose(first.toarray(), (left @ right).toarray(), atol=1e-5)
    shuffle(5)
    assert (A @ B).to_scipy().data.tobytes() == first.data.tobytes()


@one_wave_size
@pytest.mark.parametrize("rows, inner, columns", [(0, 3, 2), (3, 0, 2), (3, 2, 0), (3, 3, 3)])
def test_empty_matrices(device, rows, inner, columns):
    left = scipy.sparse.csr_array(np.ones((rows, inner), np.float32))
    right = scipy.sparse.csr_array((inner, columns), dtype=np.float32)
    A, B = uploaded(device, left, right)
    check(C := A @ B, left, right)
    check(sparse.spgemm(A, B, like=C), left, right)


@one_wave_size
def test_cancelled_entries_stay_and_only_products_spread_a_nan(device):
    left = scipy.sparse.csr_array(np.float32([[1, 1, 0], [0, 0, np.inf]]))
    right = scipy.sparse.csr_array(np.float32([[1, 2], [-1, 0], [0, 1]]))
    assert sparse.spgemm(*uploaded(device, left, right)).to_scipy().data.tolist() == [0, 2, np.inf]


@one_wave_size
def test_types_promote_and_columns_pass_32_bits(device):
    left = scipy.sparse.csr_array(np.float32([[1, 2], [0, 3]]))
    columns = np.array([5, 2**40, 5 + 2**32, 2**40])
    right = scipy.sparse.csr_array(([0.1, 2, 3, 4], columns, [0, 2, 4]), (2, 2**41))
    found = sparse.spgemm(*uploaded(device, left, right)).to_scipy()
    assert found.indices.tolist() == [5, 5 + 2**32, 2**40, 5 + 2**32, 2**40]
    assert found.data.tolist() == [0.1, 6, 10, 9, 12]


@one_wave_size
def test_the_count_of_entries_passes_32_bits(device, monkeypatch):
    """The result would take 50 GB, so the product ends when it asks for its columns."""
    column = scipy.sparse.csr_array(np.ones((4100, 1), np.float32))
    row = scipy.sparse.csr_array(np.ones((1, 2**20), np.float32))
    empty = Setup.empty

    def modest(setup, count, element="i64"):
        if count > 2**30:
            raise MemoryError(f"{count} of {element}")
        return empty(setup, count, element)

    monkeypatch.setattr(Setup, "empty", modest)
    with pytest.raises(MemoryError, match=f"{4100 * 2**20} of i64"):
        sparse.spgemm(*uploaded(device, column, row))


@one_wave_size
def test_an_operand_may_have_no_plan_or_be_scipys(device):
    arrays = np.int32([0, 3, 4]), np.int32([1, 0, 1, 0]), np.float32([1, 2, 3, 4])
    on_device = (sparse.to_device(array, device=device) for array in arrays)
    A = sparse.upload_csr(*on_device, (2, 2), plan=False)
    host = scipy.sparse.csr_array(np.float32([[2, 4], [4, 0]]))
    check(sparse.spgemm(A, A, mask=A), host, host, host)
    check(A @ host[::-1], host, host[::-1])


@one_wave_size
def test_memory_does_not_grow_with_the_number_of_products(device, monkeypatch):
    dense, allocated = scipy.sparse.csr_array(np.ones((48, 48), np.float32)), []
    [A], opened = uploaded(device, dense), open_device(device)
    A @ A  # The matrix is now on the device, and the kernels are loaded.
    allocate = opened.pool.allocate
    monkeypatch.setattr(
        opened.pool, "allocate", lambda size: allocated.append(size) or allocate(size)
    )
    check(A @ A, dense, dense)
    assert 8 * dense.nnz <= sum(allocated) < 20 * dense.nnz


@one_wave_size
def test_matrices_that_do_not_fit_together_are_refused(device):
    ones = scipy.sparse.csr_array(np.ones((2, 3), np.float32))
    A, B, eye = uploaded(device, ones, ones.T, scipy.sparse.eye_array(2, dtype=np.float32))
    elsewhere = sparse.upload(ones.T, device="emulator:gfx942")
    for arguments, message in [
        ({"B": A}, r"B needs 3 rows, not shape \(2, 3\)"),
        ({"B": ones.T}, "B must come from sparse.upload"),
        ({"B": elsewhere}, "B is on emulator:gfx942"),
        ({"B": B, "mask": A}, r"mask has shape \(2, 3\), but A @ B has \(2, 2\)"),
        ({"B": B, "like": eye}, "like lacks entries that A @ B has"),
    ]:
        with pytest.raises(sparse.SparseWaveError, match=message):
            sparse.spgemm(A, **arguments)
