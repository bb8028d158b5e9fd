"""Zero-copy views (`plan=False`) on hard inputs."""

import numpy as np
import pytest
import scipy.sparse

from sparsewave import sparse
from sparsewave.bundle.elements import dtype_of
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.formats import mappings
from sparsewave.runtime.matrices.csr import Csr
from sparsewave.tools.running import reference
from tests.support.devices import one_wave_size
from tests.support.product_cases import MIXED, assert_right, dense
from tests.support.spmv_cases import STRUCTURES, matrix_with
from tests.support.view_cases import (
    FAULTS,
    SOUND,
    TYPES,
    TYPES_WIDTH,
    check,
    force_traversal,
    on,
    view_of,
)


class Jumble:
    """A view whose rows are unsorted and have duplicate entries, beside its arrays on the host."""

    def __init__(self, device):
        random, lengths = np.random.default_rng(0), [0, 50, 0, 1, 300, 7, 2]
        self.shape, self.offsets = (len(lengths), 12), np.cumsum([0, *lengths], dtype=np.int32)
        self.rows = np.repeat(np.arange(len(lengths)), lengths)
        self.columns = random.integers(9, size=len(self.rows), dtype=np.int32)
        self.values = random.uniform(-1, 1, len(self.rows)).astype("f")
        *structure, self._values = on(device, self.offsets, self.columns, self.values)
        self.A = sparse.upload_csr(*structure, self._values, self.shape, plan=False)

    def change_values(self):
        self.values = 0.5 - np.roll(self.values, 1)
        self._values.layout.device.write(self._values.address, self.values)

    def dense(self, values=None):
        values = self.values if values is None else values
        arrays = values.astype("d"), self.columns.copy(), self.offsets.copy()
        return scipy.sparse.csr_array(arrays, self.shape).toarray()

    def softmax(self, scores):
        weights = np.exp(scores.astype("d"))
        return weights / np.bincount(self.rows, weights)[self.rows]

    def dots(self, left, right):
        return (left[self.rows] * right[self.columns]).sum(-1)


P, R, V = dense([(7, 8), (12, 8), (12, 8)], "float32")
USES = {
    # What to do with the view, given P, R and V on its device, and what that must give.
    "spmv": (lambda A, P, R, V: A @ np.ones(12, "f"), lambda j: j.dense().sum(1)),
    "spmm": (lambda A, P, R, V: A @ V, lambda j: j.dense() @ V),
    "T": (lambda A, P, R, V: A.T @ P, lambda j: j.dense().T @ P),
    "T.T": (lambda A, P, R, V: A.T.T @ V, lambda j: j.dense() @ V),
    "rmatvec": (lambda A, P, R, V: A.rmatvec(np.ones(7)), lambda j: j.dense().sum(0)),
    "diagonal": (lambda A, P, R, V: A.diagonal(), lambda j: j.dense().diagonal()),
    "to_scipy": (lambda A, P, R, V: A.to_scipy().toarray(), lambda j: j.dense()),
    "sddmm": (
        lambda A, P, R, V: sparse.sddmm(A, P, R.transposed()).to_scipy().data,
        lambda j: j.values * j.dots(P, R),
    ),
    "softmax": (
        lambda A, P, R, V: sparse.softmax(A).to_scipy().data,
        lambda j: j.softmax(j.values),
    ),
    "attention": (
        lambda A, P, R, V: sparse.attention(A, P, R, V, scale=0.5),
        lambda j: j.dense(j.softmax(j.dots(P, R) / 2)) @ V,
    ),
    "a chain": (
        lambda A, P, R, V: sparse.softmax(sparse.sddmm(A, P, R.transposed())) @ V,
        lambda j: j.dense(j.softmax(j.values * j.dots(P, R))) @ V,
    ),
}


def assert_close(found, expected):
    found = found.to_numpy() if isinstance(found, DeviceArray) else found
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


each_traversal = pytest.mark.usefixtures("traversal")


@pytest.fixture(params=["merge-path", "rowwise"])
def traversal(request, monkeypatch):
    force_traversal(monkeypatch, request.param)


@pytest.mark.parametrize("use", USES)
@each_traversal
@one_wave_size
def test_every_operation_follows_values_that_change_in_place(device, use):
    """The third round comes from the launch cache."""
    (run, expect), jumble, operands = USES[use], Jumble(device), on(device, P, R, V)
    for _ in range(3):
        assert_close(run(jumble.A, *operands), expect(jumble))
        jumble.change_values()


@pytest.mark.parametrize("structure", STRUCTURES)
@each_traversal
@one_wave_size
def test_structures(device, structure):
    csr = matrix_with(*STRUCTURES[structure], "float32")
    check(view_of(csr, device), csr, 8, device)


@pytest.mark.parametrize("width", [0, 1, 3, 33, 100, 132])
@each_traversal
@one_wave_size
def test_widths(device, width):
    csr = matrix_with(*MIXED, "float32")
    check(view_of(csr, device), csr, width, device)


@pytest.mark.parametrize("types", TYPES, ids=lambda types: types.value)
@each_traversal
@one_wave_size
def test_types_with_alpha_and_beta(device, types):
    csr = matrix_with([*MIXED[0], 300, 0], 400, types.value)
    b, c = dense([(400, TYPES_WIDTH), (csr.shape[0], TYPES_WIDTH)], csr.values.dtype)
    expected = reference.product(csr, b, 0.5, -2.0, c)
    sparse.spmm(view_of(csr, device, dtype_of(types.index)), b, alpha=0.5, beta=-2.0, out=c)
    assert_right(c, expected)


@each_traversal
@one_wave_size
def test_a_row_over_more_tiles_than_a_block_has_groups_repeats_its_bits(device):
    csr = matrix_with([3, 700, 0, 2], 800, "float32")
    A = view_of(csr, device)
    assert check(A, csr, 100, device).tobytes() == check(A, csr, 100, device).tobytes()


@pytest.mark.parametrize("lead", [0, 1, 126, 127])
@each_traversal
@one_wave_size
def test_rows_about_as_long_as_a_tile(device, lead):
    """At this size and width, cuts are 128 steps apart."""
    csr = matrix_with([lead, 127, 128, 0, 129, 255, 256, 257, 0, 0, 384], 400, "float32")
    check(view_of(csr, device), csr, 32, device)


@each_traversal
@one_wave_size
def test_more_rows_than_two_rounds_of_the_search_cover(device):
    csr = matrix_with([0] * 4100 + [2, 0, 1] * 30, 9, "float32")
    check(view_of(csr, device), csr, 1, device)


@each_traversal
@one_wave_size
def test_unsorted_and_repeated_columns_add_up(device):
    random = np.random.default_rng(0)
    columns, values = random.integers(9, size=90), random.integers(-4, 5, 90).astype("f")
    arrays = np.array([0, 50, 50, 90]), columns, values
    A = sparse.upload_csr(*on(device, *arrays), (3, 12), plan=False)
    x = np.arange(12, dtype="f")
    assert A.nnz == 90
    assert (A @ x).tolist() == (Csr.from_arrays(*arrays, (3, 12)).to_scipy() @ x).tolist()


@each_traversal
@one_wave_size
def test_infinity_reaches_only_the_rows_that_store_its_column(device):
    csr = matrix_with(*MIXED, "float32")
    (x,) = dense([(csr.shape[1],)], "float32")
    x[[0, csr.columns[5]]] = np.inf
    assert_right(view_of(csr, device) @ x, reference.product(csr, x))


@pytest.mark.parametrize(
    "multiply, mapping",
    [
        *((sparse.spmv, mapping) for mapping in mappings.FOR_VECTORS),
        *((sparse.spmm, mapping) for mapping in mappings.FOR_MATRICES),
    ],
)
@one_wave_size
def test_the_classic_mappings(device, multiply, mapping):
    jumble, x = Jumble(device), V[:, 0] if multiply is sparse.spmv else V
    old = np.ones((7, *x.shape[1:]), "f")
    for _ in range(3):
        operand, out = on(device, x, old)
        multiply(jumble.A, operand, alpha=2.0, beta=-1.0, out=out, mapping=mapping)
        assert_close(out, 2 * jumble.dense() @ x - old)
        jumble.change_values()
    assert f"schedule {mapping}" in jumble.A.explain()


@pytest.mark.parametrize("order", [None, "given", "csr"])
@pytest.mark.parametrize("on_device", [False, True])
@one_wave_size
def test_new_values_are_a_copy_in_the_order_of_the_arrays(device, order, on_device):
    jumble = Jumble(device)
    values = np.arange(jumble.A.nnz, dtype="f") / 100
    B = jumble.A.with_values(on(device, values)[0] if on_device else values, order)
    jumble.change_values()
    assert_close(B @ V, jumble.dense(values) @ V)
    assert_close(B.T @ P, jumble.dense(values).T @ P)
    assert_close(jumble.A @ V, jumble.dense() @ V)
    copy = B.to_scipy()
    assert (copy.indices.tolist(), copy.data.tolist()) == (
        jumble.columns.tolist(),
        values.tolist(),
    )


@one_wave_size
def test_scipy_may_tidy_its_copy(device):
    jumble = Jumble(device)
    jumble.A.to_scipy().sum_duplicates()
    assert_close(jumble.A.to_scipy().toarray(), jumble.dense())
    assert_close(jumble.A.T @ P, jumble.dense().T @ P)


@pytest.mark.parametrize("index", ["int32", "int64"])
@pytest.mark.parametrize(
    "lengths, bound",
    [([], 1), ([0, 1], 1), ([2, 1], 2), ([3, 4], 4), ([0] * 9000 + [513, 1], 1024)],
)
def test_the_check_bounds_the_longest_row(device, index, lengths, bound):
    A = view_of(matrix_with(lengths, 600, "float32"), device, index)
    assert A._matrix.pattern.outline.longest_row == bound


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_gets_the_error_that_it_gets_on_the_host(device, fault):
    *lists, shape = (SOUND | {"shape": (3, 4)} | FAULTS[fault]).values()
    arrays = list(map(np.array, lists, "iif"))
    with pytest.raises(ValueError, match=r"\d") as on_host:
        sparse.upload_csr(*arrays, shape, device=device)
    with pytest.raises(sparse.SparseWaveError) as on_device:
        sparse.upload_csr(*on(device, *arrays), shape, plan=False)
    assert (on_device.type, str(on_device.value)) == (on_host.type, str(on_host.value))
