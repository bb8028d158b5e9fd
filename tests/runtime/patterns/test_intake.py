"""Entries are checked, sorted and merged on the device, wherever they are given."""

from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse

from sparsewave import sparse
from sparsewave.runtime.devices import open_device
from sparsewave.runtime.execution.launcher import Launcher

EMULATOR = "emulator:gfx1101"
RANDOM = np.random.default_rng(0)
ROWS, COLUMNS = RANDOM.integers(0, [[90], [1100]], (2, 5000))
JUMBLE = scipy.sparse.coo_array((RANDOM.integers(-9, 9, 5000) / 4, (ROWS, COLUMNS)), (100, 1100))
CANONICAL = JUMBLE.tocsr()

places = pytest.mark.parametrize("on_device", [False, True], ids=["host", "device"])


def placed(on_device, device, *arrays):
    return [sparse.to_device(a, device=device) if on_device else a for a in map(np.array, arrays)]


def assert_is(A, expected):
    found = A.to_scipy()
    for name in ("indptr", "indices", "data"):
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name), name)


def as_cupy_has_it(matrix, device):
    """Returns an object with the module and the attributes of CuPy's sparse matrices."""
    names = ("row", "col", "data") if matrix.format == "coo" else ("indptr", "indices", "data")
    arrays = placed(True, device, *(getattr(matrix, name) for name in names))
    kind = type("matrix", (SimpleNamespace,), {"__module__": "cupyx.scipy.sparse._base"})
    return kind(format=matrix.format, shape=matrix.shape, **dict(zip(names, arrays, strict=True)))


@pytest.fixture
def transfers(device, monkeypatch):
    """The bytes of each copy between the host and the device."""
    opened, sizes = open_device(device), []
    read, write = opened.read, opened.write
    monkeypatch.setattr(opened, "read", lambda a, *rest: (sizes.append(a.nbytes), read(a, *rest)))
    monkeypatch.setattr(
        opened, "write", lambda at, a, *rest: (sizes.append(a.nbytes), write(at, a, *rest))
    )
    # The emulator fills memory by writing to it.
    monkeypatch.setattr(
        opened, "fill", lambda at, byte, count, stream: write(at, np.full(count, byte, np.uint8))
    )
    return sizes


@pytest.mark.parametrize("format", ["coo", "csr", "csc"])
def test_a_matrix_on_the_device_is_planned_without_crossing_to_the_host(format, device, transfers):
    given = as_cupy_has_it(JUMBLE.asformat(format), device)
    x, b = placed(True, device, np.arange(1100.0), np.ones((100, 8)))
    transfers.clear()
    A = sparse.upload(given)
    y, c = A @ x, A.T @ b
    assert sum(transfers) < 500
    assert A.device == given.data.device
    np.testing.assert_array_equal(y.to_numpy(), JUMBLE @ np.arange(1100))
    np.testing.assert_array_equal(c.to_numpy(), JUMBLE.T @ np.ones((100, 8)))
    assert_is(A, CANONICAL)
    assert_is(A.T, CANONICAL.T.tocsr())


def test_host_arrays_are_copied_once(device, transfers):
    A = sparse.upload(CANONICAL, device=device)
    sparse.spmv(A, *placed(True, device, np.empty(1100)))
    arrays = CANONICAL.indptr, CANONICAL.indices, CANONICAL.data, np.empty(1100)
    assert 0 < sum(transfers) - sum(array.nbytes for array in arrays) < 200


def test_new_values_with_duplicates_take_one_kernel_and_no_wait(device, monkeypatch):
    A, launched = sparse.upload(JUMBLE, device=device), []
    transpose, [values] = A.T, placed(True, device, 2 * JUMBLE.data)
    with monkeypatch.context() as patch:
        launch = Launcher.launch
        patch.setattr(Launcher, "launch", lambda *a: (launched.append(a), launch(*a)))
        patch.setattr(open_device(device), "synchronize", pytest.fail)
        B = A.with_values(values, "given")
    assert len(launched) == 1
    assert_is(B, 2 * CANONICAL)
    assert_is(transpose.with_values(values, "given"), 2 * CANONICAL.T.tocsr())


@places
def test_the_caller_s_arrays_are_neither_changed_nor_kept(on_device):
    given = placed(
        on_device, EMULATOR, np.int32([0, 3]), np.int32([2, 0, 2]), np.float32([1, 2, 4])
    )
    A = sparse.upload_csr(*given, (1, 3), device=EMULATOR)
    assert (given[1].to_numpy() if on_device else given[1]).tolist() == [2, 0, 2]
    if on_device:
        for array in given:
            open_device(EMULATOR).fill(array.address, 0xFF, array.nbytes, 0)
    assert A.to_scipy().toarray().tolist() == [[2, 0, 5]]


@places
@pytest.mark.parametrize(
    "offsets, columns, message",
    [
        (
            [0, 2, 3],
            [0, 7, -1],
            r"column_indices\[1\] is 7, which is not below the column count, 3",
        ),
        ([0, 2, 3], [0, 3, 1], r"column_indices\[1\] is 3"),
        ([0, 2, 3], [0, 2**32, 1], r"column_indices\[1\] is 4294967296"),
        ([0, 2, 3], [0, 1, -1], r"column_indices\[2\] is -1, which is negative"),
        ([1, 2, 3], [0, 1, 2], r"row_offsets\[0\] is 1, but offsets start at 0"),
        ([0, 2, 2], [0, 1, 2], r"row_offsets\[2\] is 2, but offsets end at the value count, 3"),
        ([0, 9, 3], [0, 1, 2], r"row_offsets\[2\] is 3, a step back from 9"),
        ([0, 3], [0, 1, 2], "row_offsets has 2 elements, but 2 rows need 3"),
        ([0, 2, 2], [0, 1], "column_indices has 2, values has 3"),
        ([0, 2, 3], [0.0, 1, 2], "column_indices must hold integers"),
        ([0, 2, 3], [[0, 1, 2]], "column_indices must have one dimension"),
    ],
)
def test_the_first_bad_element_is_named(on_device, offsets, columns, message):
    given = placed(on_device, EMULATOR, offsets, columns, [1.0, 2.0, 3.0])
    with pytest.raises(ValueError, match=message):
        sparse.upload_csr(*given, (2, 3), device=EMULATOR)


@pytest.mark.parametrize("name, count", [("row", 2), ("column", 3)])
@pytest.mark.parametrize("is_negative", [False, True])
def test_a_coordinate_just_out_of_range_is_named(name, count, is_negative):
    given = as_cupy_has_it(scipy.sparse.coo_array(np.eye(2, 3)), EMULATOR)
    bad = -1 if is_negative else count
    setattr(given, name[:3], *placed(True, EMULATOR, np.int32([0, bad])))
    with pytest.raises(ValueError, match=rf"{name}_indices\[1\] is {bad}"):
        sparse.upload(given)


def test_a_step_back_between_offsets_in_range_is_found():
    with pytest.raises(ValueError, match=r"row_offsets\[2\] is 1, a step back from 2"):
        sparse.upload_csr([0, 2, 1, 3], [0, 1, 2], [1, 2, 3], (3, 3), device=EMULATOR)


@places
@pytest.mark.parametrize("columns", [[0, 1], [1, 0], [1, 1]])
def test_values_that_their_type_loses_are_reported(on_device, columns):
    def upload(values):
        given = placed(on_device, EMULATOR, [0, 2], columns, values)
        return sparse.upload_csr(*given, (1, 2), "float16", EMULATOR)

    with pytest.raises(ValueError, match=r"values\[\d\] .*, which overflows float16"):
        upload([6e4, 7e4])
    with pytest.warns(UserWarning, match="float16 rounds . of the matrix's nonzeros to zero"):
        upload([1e-9, 1e-9])
    assert np.isinf(upload([np.inf, 1.0]).to_scipy().sum())


@places
def test_duplicates_are_rounded_once(on_device):
    given = placed(on_device, EMULATOR, [0, 3000], [0] * 3000, np.ones(3000, np.float16))
    assert sparse.upload_csr(*given, (1, 1), device=EMULATOR).to_scipy().data.tolist() == [3000]


def test_columns_past_32_bits_are_sorted():
    A = sparse.upload_csr([0, 3], [2**40, 1, 2**33], [1, 2, 3], (1, 2**41), device=EMULATOR)
    assert A.to_scipy().indices.tolist() == [1, 2**33, 2**40]


def test_arrays_on_another_device_are_moved():
    given = placed(True, "emulator:gfx942", [0, 1], [1], [5])
    A = sparse.upload_csr(*given, (1, 2), device=EMULATOR)
    assert (A.device, A.to_scipy().toarray().tolist()) == (EMULATOR, [[0, 5]])
