"""Corners in which a user's function must still mean what a plain loop would give."""

import functools
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse
import scipy.special

from sparsewave import sparse

S = scipy.sparse.csr_array(np.array([[1, 0, -2.5, 0], [0, 7, 0, 0], [3, 4, 0, 0.5]], np.float32))
N = np.array([5, -6, -(2**31), 7], np.int32)


@pytest.fixture
def A():
    return sparse.upload(S, device="emulator")


def dense(*shape):
    return np.cos(np.arange(4 * np.prod(shape), dtype=np.float32)).reshape(4, *shape)


def terms(function, *operands):
    """Returns, for each row, what the function gives for each of its entries."""
    return [
        [
            function(SimpleNamespace(row=row, col=int(S.indices[at]), value=S.data[at]), *operands)
            for at in range(*S.indptr[row : row + 2])
        ]
        for row in range(S.shape[0])
    ]


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5, strict=True)


@pytest.mark.parametrize("score, message", [((1,), (8,)), ((1, 1), (2, 4)), ((2, 1), (2, 4))])
def test_a_scores_axis_of_one_broadcasts(A, score, message):
    s, m = dense(*score), dense(*message)
    found = sparse.aggregate(A, lambda e, s, m: (s[e.col], m[e.col]), s, m, reduce="softmax")
    rows = np.split(S.indices, S.indptr[1:-1])
    close(found, np.array([(scipy.special.softmax(s[at], 0) * m[at]).sum(0) for at in rows]))


def scaling(gain):
    def scale(value):
        return value * gain

    def change(to):
        nonlocal gain
        gain = to

    return lambda e, x: scale(x[e.col]), change


def test_a_function_is_not_affected_by_a_twin_that_has_changed(A):
    first, change = scaling(3.25)
    sparse.aggregate(A, first, dense(1))
    change(5.0)
    second, _ = scaling(3.25)
    close(sparse.aggregate(A, second, dense(2)), np.float32(S.toarray() != 0) @ dense(2) * 3.25)


def test_a_wrapper_of_a_library_function_does_not_go_stale(A):
    @functools.wraps(np.sum)
    def scaled(value):
        return value * gain

    for gain in (3.0, 5.0):
        close(sparse.aggregate(A, lambda e: scaled(e.value)), gain * S.sum(1))


def test_a_function_that_assigns_to_its_closure_runs_at_every_call(A):
    has_run = False

    def function(e):
        nonlocal has_run
        has_run = True
        return e.value

    for _ in range(2):
        has_run = False
        sparse.aggregate(A, function)
        assert has_run


@pytest.mark.parametrize(
    "function, operand",
    [
        (lambda e, n: n[e.col] < 2**40, N),
        (lambda e, n: np.fabs(n[e.col]), N),
        (lambda e, n: np.rint(n[e.col]) * n[e.col], N),
        (lambda e, c: np.clip(c, 0, e.value), 1.5),
        (lambda e, c: np.clip(1.5, 0, e.value), 0),
        (lambda e, c: round(e.value), 0),
        (lambda e, x: x[e.col].sum((0, -1)), dense(2, 3, 2)),
        (lambda e, x: x[e.col].mean((0, 1), keepdims=True), dense(2, 3)),
    ],
)
def test_values_and_types_are_the_loops(A, function, operand):
    expected = np.array([np.sum(row, 0) for row in terms(function, operand)])
    close(sparse.aggregate(A, function, operand), expected)


@pytest.mark.parametrize(
    "function, message",
    [
        (lambda e, x: x[e.col].sum(0, np.float64), r"keepdims must be.*\.astype"),
        (lambda e, x: x[e.col].sum((0, -1)), "an axis twice"),
        (lambda e, x: {0: 1.0}[e.col], "key of a dict"),
        (lambda e, x: e.col in {1, 2}, "member of a set"),
        (lambda e, x: divmod(e.col, 2)[0], "'divmod' is not supported"),
        (lambda e, x: pow(e.col, 2, 3), "'power' does not take these arguments"),
        (lambda e, x: round(e.value, 1), "'round' does not take these arguments"),
    ],
)
def test_what_is_refused_is_named_with_the_users_line(A, function, message):
    with pytest.raises(sparse.SparseWaveError, match=message) as caught:
        sparse.aggregate(A, function, dense(8))
    assert f"{__file__}:" in str(caught.value)
