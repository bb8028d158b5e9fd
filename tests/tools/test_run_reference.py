"""The reference must pass every honest way of adding, and fail the faults that kernels have."""

import numpy as np
import pytest

from sparsewave.bundle.elements import FLOATS, accumulator_of, dtype_of
from sparsewave.bundle.errors import InputError
from sparsewave.runtime.matrices.csr import Csr
from sparsewave.tools.running import reference


def dense_rows(values, element):
    rows, columns = np.indices(np.shape(values))
    return Csr.from_coordinates(
        rows.ravel(), columns.ravel(), np.ravel(values), rows.shape, element
    )


def signed(shape, seed):
    random = np.random.default_rng(seed)
    return random.uniform(0.5, 1, shape) * random.choice([-1, 1], shape)


def multiply(matrix, x, element, lanes=1, dropped=slice(0), accumulator=None):
    """As a kernel would: each lane adds its share in order, and then the lanes are added."""
    summed = dtype_of(accumulator or accumulator_of(element))
    terms = matrix.values.astype(summed).reshape(matrix.shape) * x.astype(summed)
    terms[:, dropped] = 0
    shares = np.cumsum(terms.reshape(len(terms), -1, lanes), axis=1, dtype=summed)[:, -1]
    return shares.sum(axis=1, dtype=summed).astype(dtype_of(element))


@pytest.mark.parametrize("element", FLOATS)
@pytest.mark.parametrize("length", [64, 1024, 2**18])
def test_honest_sums_are_right(element, length):
    steps = np.arange(length)
    # Equal terms round the same way every time, which no statistical bound survives.
    rows = [signed(length, 0), steps * 0 + 1, (-1) ** steps, np.where(steps < length / 2, 1, -1)]
    matrix = dense_rows(np.array(rows) * 0.1, element)
    for x in (np.ones(length), signed(length, 1)):
        x = x.astype(dtype_of(element))
        expected = reference.product(matrix, x)
        for lanes in (1, 32, 64):
            comparison = expected.compare(multiply(matrix, x, element, lanes))
            assert comparison.is_right, comparison


@pytest.mark.parametrize(
    "element, length", [("bf16", 100), ("f16", 500), ("f32", 1000), ("f32", 5000), ("f64", 10**5)]
)
def test_one_dropped_entry_is_wrong_in_every_row(element, length):
    matrix, x = dense_rows(signed((8, length), 0), element), signed(length, 1)
    x = x.astype(dtype_of(element))
    comparison = reference.product(matrix, x).compare(multiply(matrix, x, element, dropped=7))
    assert comparison.wrong == 8
    assert "8 of 8 elements are wrong; element [0] is" in str(comparison)


def test_a_dropped_piece_of_a_very_long_row_is_wrong():
    matrix, x = dense_rows(signed((8, 2**18), 0), "f32"), signed(2**18, 1).astype(np.float32)
    result = multiply(matrix, x, "f32", dropped=slice(4096))
    assert not reference.product(matrix, x).compare(result).is_right


@pytest.mark.parametrize("element, accumulator", [("f16", "f16"), ("f64", "f32")])
def test_a_narrow_accumulator_is_wrong(element, accumulator):
    matrix, x = dense_rows(signed((8, 64), 0), element), signed(64, 1).astype(dtype_of(element))
    result = multiply(matrix, x, element, accumulator=accumulator)
    assert not reference.product(matrix, x).compare(result).is_right


@pytest.mark.parametrize("element", FLOATS)
def test_infinities_and_nans_must_match_and_poison_never_does(element):
    matrix = Csr.from_arrays([0, 1, 2, 3, 3], [0, 1, 2], [np.inf, 0, 2], (4, 3), element)
    expected = reference.product(matrix, [-1, np.inf, 3])
    right = [-np.inf, np.nan, 6, 0]
    assert expected.compare(right).is_right
    assert expected.compare(right).not_finite == 2
    for row, value in [(0, np.inf), (0, np.nan), (0, -1), (1, 0), (2, np.inf), (3, 1e-3)]:
        assert expected.compare([*right[:row], value, *right[row + 1 :]]).wrong == 1
    assert expected.poison().dtype == dtype_of(element)
    assert expected.compare(expected.poison()).wrong == 4


def test_a_result_too_large_for_its_type_is_infinite():
    expected = reference.product(dense_rows([[300]], "f16"), [300])
    assert expected.compare([np.inf]).is_right
    assert [expected.compare([value]).wrong for value in (-np.inf, np.nan, 65504)] == [1, 1, 1]


def test_alpha_beta_and_dense_matrices():
    matrix, x, y = dense_rows(signed((2, 2000), 0), "f64"), signed((2000, 3), 1), signed((2, 3), 2)
    exact = matrix.to_scipy().toarray() @ x
    assert reference.product(matrix, x, 2, -3, y).compare(2 * exact - 3 * y).is_right
    assert reference.product(matrix, x, 2, -3, y).compare(2 * exact + 9 * y).wrong == 6
    assert reference.product(matrix, x, y=y * np.nan).compare(exact).is_right
    with pytest.raises(InputError, match="shape"):
        reference.product(matrix, x).compare(exact[0])
