"""SpMM, SDDMM and attention on hard inputs."""

import numpy as np
import pytest

from sparsewave import sparse
from sparsewave.runtime.arrays import Layout
from sparsewave.runtime.devices import open_device
from sparsewave.runtime.formats import planner
from tests.support.devices import each_float, each_wide_float
from tests.support.launch import mirror
from tests.support.product_cases import (
    MIXED,
    Attention,
    Sddmm,
    Spmm,
    assert_right,
    check,
    check_width,
    dense,
    each_operation,
)
from tests.support.spmv_cases import STRUCTURES, matrix_with, upload


def misaligned(array):
    return np.append(np.zeros(1, array.dtype), array)[1:].reshape(array.shape)


def sliced(array):
    return np.repeat(array, 2, axis=-1)[..., ::2]


@each_operation
@pytest.mark.parametrize("width", [3, 32])
@each_float
def test_short_shared_and_split_rows(device, dtype, operation, width):
    check_width(operation, ([0, 1, 9, 40, 300, 9000, 2], 9000), width, device, dtype)


@each_operation
@pytest.mark.parametrize("structure", STRUCTURES)
@each_wide_float
def test_structure(device, dtype, operation, structure):
    check_width(operation, STRUCTURES[structure], 32, device, dtype)


@each_operation
@pytest.mark.parametrize("width", [0, 1, 8, 33, 100, 260])
@each_wide_float
def test_width(device, dtype, operation, width):
    check_width(operation, MIXED, width, device, dtype)


@each_operation
@pytest.mark.parametrize("view", [misaligned, sliced, np.asfortranarray])
@each_wide_float
def test_operands_laid_out_in_any_way(device, dtype, operation, view):
    csr = matrix_with(*MIXED, dtype)
    inputs = dense(operation.shapes(csr, 32)[0], dtype)
    expected = operation.expect(csr, *inputs)
    views = dict(enumerate(map(view, [*inputs, expected.poison()])))
    *on_device, out = (a for _, a in sorted(mirror(open_device(device), views).items()))
    operation.run(upload(csr, device), *on_device, out=out)
    assert_right(out, expected)


@each_operation
@each_wide_float
def test_output_may_overlap_an_input(device, dtype, operation):
    csr = matrix_with([3, 0, 9, 20] * 5, 20, dtype)
    shapes, shape = operation.shapes(csr, 32)
    inputs = dense(shapes, dtype)
    *others, last = (sparse.to_device(array, device=device) for array in inputs)
    layout = Layout(last.layout.device, last.dtype, shape, last.strides[-len(shape) :])
    out = sparse.DeviceArray(layout, last.address, last)
    operation.run(upload(csr, device), *others, last, out=out)
    assert_right(out, operation.expect(csr, *inputs))


@each_operation
@pytest.mark.parametrize(
    "lengths, width",
    [([0, 0, 0], 32), ([2, 0, 5], 0), ([2, 0, 5000, 5], 32)],
    ids=["no entries", "no depth", "split row"],
)
@each_wide_float
def test_beta_applies_once_in_each_call(device, dtype, operation, lengths, width):
    csr = matrix_with(lengths, 5000, dtype)
    shapes, shape = operation.shapes(csr, width)
    A, (*inputs, out) = upload(csr, device), dense([*shapes, shape], dtype)
    for alpha, beta in [(2.0, -0.5), (-3.0, 1.0)]:
        expected = operation.expect(csr, *inputs, alpha, beta, out)
        operation.run(A, *inputs, alpha=alpha, beta=beta, out=out)
        assert_right(out, expected)


@each_operation
@each_wide_float
def test_inf_and_nan_reach_only_what_stores_their_column(device, dtype, operation):
    csr = matrix_with([0, 1, 2, 3, 5, 9] * 10, 40, dtype)
    inputs = dense(operation.shapes(csr, 32)[0], dtype)
    by_column = inputs[-1].T if operation is Sddmm else inputs[-1]
    by_column[[0, 17, 39], [0, 5, 31]] = np.nan, np.inf, -np.inf
    result = check(operation, csr, inputs, device)
    assert 0 < np.count_nonzero(~np.isfinite(result)) < result.size / 4


@each_operation
@each_wide_float
def test_the_same_call_gives_the_same_bits(device, dtype, operation):
    csr = matrix_with([7000, 3, 4000], 7000, dtype)
    inputs = dense(operation.shapes(csr, 32)[0], dtype)
    first, second = (check(operation, csr, inputs, device) for _ in range(2))
    assert first.tobytes() == second.tobytes()


@pytest.mark.parametrize("mapping", planner.MAPPINGS["spmm"][1:])
@each_wide_float
def test_spmm_mappings_by_name(device, dtype, mapping):
    check_width(Spmm, MIXED, 5, device, dtype, mapping=mapping)


@each_wide_float
def test_sddmm_gives_a_matrix_of_the_same_pattern(device, dtype):
    A = sparse.upload_csr([0, 3, 3, 4], [2, 0, 2, 1], [1, 2, 4, 8], (3, 3), dtype, device)
    S = sparse.sddmm(A, [[1.0], [2.0], [0.0]], [[1.0, 10.0, 0.5]], alpha=2)
    assert S.to_scipy().toarray().tolist() == [[4, 0, 5], [0, 0, 0], [0, 0, 0]]
    assert S.nnz == 3
    assert (S @ np.ones((3, 2), dtype)).tolist() == [[9, 9], [0, 0], [0, 0]]


@pytest.mark.parametrize("depth, width", [(32, 32), (8, 160), (160, 8), (0, 8)])
@each_wide_float
def test_attention_with_heads(device, dtype, depth, width):
    csr = matrix_with([0, 3, 2500, 40], 2500, dtype)
    shapes = [(4, 3, depth), (2500, 3, depth), (2500, 3, width)]
    check(Attention, csr, dense(shapes, dtype), device)


@pytest.mark.parametrize("sign", [1, -1])
@each_wide_float
def test_attention_with_huge_scores(device, dtype, sign):
    """Adding 12,288 to every score must change nothing. All of them are exact."""
    csr = matrix_with([0, 1, 7, 300, 5000], 5000, dtype)
    Q, K, V = dense(Attention.shapes(csr, 32)[0], dtype)
    Q, K = np.round(2 * Q) / 2, np.round(2 * K) / 2
    Q[:, 0], K[:, 0] = 0, 128
    expected = Attention.expect(csr, Q, K, V)
    Q[:, 0] = sign * 128
    assert_right(Attention.run(upload(csr, device), Q, K, V), expected)


@each_wide_float
def test_attention_counts_duplicates_once_and_ignores_values(device, dtype):
    A = sparse.upload_csr([0, 3, 3], [1, 0, 1], [5, 0, -5], (2, 2), dtype, device)
    ones = np.ones((2, 1), dtype)
    assert sparse.attention(A, ones, ones, [[2], [6]]).tolist() == [[4], [0]]
