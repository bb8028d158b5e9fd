"""`sparse.aggregate` and `sparse.map_entries`, as users call them."""

import math
import operator
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse
import scipy.special

from sparsewave import sparse
from sparsewave.runtime.operations import reductions
from sparsewave.runtime.tracing import functions
from sparsewave.sparse import compilation
from sparsewave.sparse.matrix import opened

D = np.array([[1, 0, -2, 0], [0, 0, 0, 0], [3, 4, 0, 0.5]], np.float32)
X = np.array([0.5, -1, 2, 8], np.float32)
B = np.arange(32, dtype=np.float32).reshape(4, 8) / 8
P = np.cos(np.arange(24, dtype=np.float32)).reshape(3, 8)
GAIN = 3.0


@pytest.fixture
def A():
    return sparse.upload(scipy.sparse.csr_array(D), device="emulator")


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)


def requests_of(call):
    A = sparse.upload(scipy.sparse.csr_array(D), device="emulator")
    call(A)
    return [
        step.request for loaded in opened(A).history.plans.values() for step in loaded.plan.steps
    ]


@pytest.mark.parametrize(
    "built_in, written",
    [
        (lambda A: A @ X, lambda A: sparse.aggregate(A, lambda e, x: x[e.col] * e.value, X)),
        (lambda A: A @ B, lambda A: sparse.aggregate(A, lambda e, b: e.value * b[e.col], B)),
        (
            lambda A: sparse.sddmm(A, P, B.T),
            lambda A: sparse.map_entries(A, lambda e, b, p: (b[e.col] @ p[e.row]) * e.value, B, P),
        ),
        (
            lambda A: sparse.attention(A, P, B, B),
            lambda A: sparse.aggregate(
                A,
                lambda e, v, q, k: (0.3 * (q[e.row] * k[e.col]).sum(-1), v[e.col]),
                B,
                P,
                B,
                reduce="softmax",
            ),
        ),
    ],
    ids=["spmv", "spmm", "sddmm", "attention"],
)
def test_a_built_in_operation_written_by_hand_shares_its_kernel(built_in, written):
    assert requests_of(written) == requests_of(built_in)


def test_a_function_that_ignores_the_values_does_not_load_them():
    def names(function):
        [request] = requests_of(lambda A: sparse.aggregate(A, function, B))
        return {operand.name for operand in request.operands}

    assert names(lambda e, b: e.value * b[e.col]) - names(lambda e, b: b[e.col]) == {"slot_values"}


@pytest.mark.parametrize(
    "reduce, expected",
    [
        ("sum", [2.5, 0, 7.5]),
        ("mean", [1.25, 0, 2.5]),
        ("max", [2, -np.inf, 8]),
        ("min", [0.5, np.inf, -1]),
    ],
)
def test_an_empty_row_gives_the_identity_or_empty(A, reduce, expected):
    close(sparse.aggregate(A, lambda e, x: x[e.col], X, reduce=reduce), expected)
    found = sparse.aggregate(A, lambda e, x: x[e.col], X, reduce=reduce, empty=np.nan)
    close(found, [expected[0], np.nan, expected[2]])


@pytest.mark.parametrize(
    "function, reduce, expected",
    [
        (lambda e, n: 1, "sum", np.array([2, 0, 3])),
        (lambda e, n: e.value > 0, "sum", np.array([1, 0, 3])),
        (lambda e, n: e.value < 0, "any", np.array([True, False, False])),
        (lambda e, n: n[e.col], "min", np.array([-7, 2**31 - 1, 5], np.int32)),
        (lambda e, n: e.index, "max", np.array([1, -(2**63), 4])),
        (
            lambda e, n: n[e.col] * 2**28 * np.int64(64),
            "max",
            np.array([5 << 34, -(2**63), 7 << 34]),
        ),
        (lambda e, n: n[e.col], "mean", np.array([-1.0, 0, 6])),
        (lambda e, n: e.value * n[e.col], "sum", np.array([19.0, 0, 42.5])),
    ],
)
def test_results_have_numpys_types(A, function, reduce, expected):
    found = sparse.aggregate(A, function, np.array([5, 6, -7, 7], np.int32), reduce=reduce)
    np.testing.assert_array_equal(found, expected, strict=True)


def test_sixteen_bit_floats_add_up_in_32_bits():
    A = sparse.upload(scipy.sparse.csr_array(np.full((1, 100), 1000.0)), "float16", "emulator")
    found = sparse.aggregate(A, lambda e: e.value, reduce="mean")
    np.testing.assert_array_equal(found, np.array([1000], np.float16), strict=True)


def test_map_entries_gives_a_matrix_that_can_be_used(A):
    lengths = sparse.map_entries(
        A, lambda e, p, b: np.sqrt(((p[e.row] - b[e.col]) ** 2).sum(-1)), P, B.astype(float)
    )
    expected = np.linalg.norm(P[:, None] - B, axis=-1) * (D != 0)
    assert lengths.dtype == np.float64
    close(lengths.T @ np.ones(3), expected.sum(0))
    close(sparse.map_entries(A, lambda e: e.value > 0).to_scipy().toarray(), D > 0)
    out = np.empty(A.nnz, np.float32)
    assert sparse.map_entries(A, lambda e: e.value * e.index, out=out) is out
    close(out, [0, -2, 6, 12, 2])


def test_a_graph_attention_layer(A):
    left, right, x = B[:, :2], P[:, :2], B.reshape(4, 2, 4)
    found = sparse.aggregate(
        A,
        lambda e, a, b, x: (np.tanh(a[e.col] + b[e.row]), x[e.col]),
        left,
        right,
        x,
        reduce="softmax",
    )
    weights = np.exp(np.tanh(left + right[:, None])) * (D != 0)[..., None]
    close(
        found,
        np.einsum("ijh,jhf->ihf", weights / np.maximum(weights.sum(1, keepdims=True), 1e-30), x),
    )


def test_operands_may_be_whole_arrays_of_any_layout(A):
    W = P.T.copy()
    close(
        sparse.aggregate(A, lambda e, b, w: b[e.col], B, W, epilogue=lambda t, row, b, w: t @ w),
        (D != 0) @ B @ W,
    )
    close(sparse.aggregate(A, lambda e, c: e.value * c, np.array(2, np.float32)), 2 * D.sum(1))
    numbers = sparse.to_device(np.arange(8).reshape(2, 4), device="emulator").transposed()
    found = sparse.aggregate(A, lambda e, n: n[e.col], numbers)
    close(found.to_numpy(), (D != 0) @ np.arange(8).reshape(2, 4).T)


def test_the_output_may_be_an_operand():
    A = sparse.upload(scipy.sparse.csr_array(np.eye(70, k=-1, dtype=np.float32)), device="emulator")
    d = sparse.to_device(np.where(np.arange(70), np.inf, 0).astype(np.float32), device="emulator")
    for _ in range(4):
        sparse.aggregate(
            A,
            lambda e, d: e.value + d[e.col],
            d,
            reduce="min",
            epilogue=lambda t, row, d: np.minimum(t, d[row]),
            out=d,
        )
    close(d.to_numpy()[:6], [0, 1, 2, 3, 4, np.inf])


def test_numbers_cause_no_new_compile(A, monkeypatch):
    def scaled(number, captured):
        return sparse.aggregate(A, lambda e, c: e.value * c + captured, number)

    scaled(1.5, 0.25)
    monkeypatch.setattr(compilation, "compile_request", None)
    for number, captured in ((0.0, 7.0), (-3.0, 1e-3), (2, 3)):
        close(scaled(number, captured), D.sum(1) * number + (D != 0).sum(1) * captured)


def test_nothing_that_a_function_captures_goes_stale(A, monkeypatch):
    gain, settings, table, weights = (
        3.0,
        SimpleNamespace(gain=3.0),
        {"gain": 3.0},
        np.full(4, 3.0, "f"),
    )

    def helper(value):
        return value * gain

    def with_attribute(e, one):
        return e.value * with_attribute.gain

    def with_default(e, one, gain=3.0):
        return e.value * gain

    calls = [
        *(
            lambda e, one: e.value * GAIN,
            lambda e, one: e.value * gain,
            lambda e, one: helper(e.value),
        ),
        *(lambda e, one: e.value * settings.gain, lambda e, one: e.value * table["gain"]),
        *(lambda e, one: e.value * weights[0], lambda e, one: e.value * weights[e.col]),
        *(lambda e, one: (e.value * weights).sum(-1) / 4, with_attribute, with_default),
    ]
    one, out = (sparse.to_device(np.ones(3, np.float32), device="emulator") for _ in range(2))
    for gain in (3.0, 3.0, 3.0, 5.0, 0.0):
        monkeypatch.setitem(globals(), "GAIN", gain)
        settings.gain = table["gain"] = with_attribute.gain = weights[:] = gain
        with_default.__defaults__ = (gain,)
        for function in calls:
            close(sparse.aggregate(A, function, one, out=out).to_numpy(), gain * D.sum(1))


def test_a_function_is_traced_once_and_then_launched_from_the_cache(A, monkeypatch):
    x = sparse.to_device(X, device="emulator")

    def call(c):
        return sparse.aggregate(A, lambda e, x, c: np.exp(e.value) * x[e.col] * c * math.pi, x, c)

    call(1.0), call(1.0)
    monkeypatch.setattr("sparsewave.runtime.calls.call.CallArrays", None)
    close(call(2.5).to_numpy(), np.exp(D) * (D != 0) @ X * 2.5 * math.pi)


def test_with_no_plan(A):
    csr = scipy.sparse.csr_array(D)
    arrays = (sparse.to_device(a, device="emulator") for a in (csr.indptr, csr.indices, csr.data))
    view = sparse.upload_csr(*arrays, D.shape, plan=False)
    close(
        sparse.aggregate(view, lambda e, b: b[e.col], B, reduce="mean"),
        (D != 0) @ B / [[2], [1], [3]],
    )
    close(
        sparse.map_entries(view, lambda e: e.value * e.row).to_scipy().toarray(),
        D * [[0], [1], [2]],
    )


def test_explain_prints_the_computation_and_its_schedule(A):
    sparse.aggregate(A, lambda e, distance: e.value + distance[e.col], X, reduce="min")
    text = A.explain()
    assert "value + distance[col]" in text
    assert "minimum" in text
    assert "schedule tiles" in text


def test_a_long_function_compiles(A):
    def counted(e):
        total = e.value
        for _ in range(400):
            total += 1
        return total

    close(sparse.aggregate(A, counted), D.sum(1) + 400 * (D != 0).sum(1))


def test_a_new_reduction_is_one_function(A, monkeypatch):
    """The example in docs/internals/architecture.md."""

    def product(tracer, term):
        return tracer.reduce("product", [term], [1], lambda a, b: [a * b])[0]

    monkeypatch.setitem(reductions.REDUCTIONS, "product", product)
    close(sparse.aggregate(A, lambda e: e.value, reduce="product"), [-2, 1, 6])


@pytest.mark.parametrize(
    "function, message",
    [
        (lambda e, x: x[e.col] if e.value > 0 else 0, r"if, and, or.*np\.where"),
        (lambda e, x: max(e.value, 0), r"np\.maximum"),
        (lambda e, x: math.exp(e.value), r"math module.*np\.exp"),
        (lambda e, x: np.sort(x[e.col]), "'sort' is not supported"),
        (lambda e, x: scipy.special.gamma(e.value), "'gamma' is not supported"),
        (lambda e, x: x[e.col + 1], "this kind of index.*row, col or index"),
        (lambda e, x: x[e.col][0], "this kind of index"),
        (lambda e, x: [1, 2][e.row], "Pass the array as an operand"),
        (lambda e, x: e.weight, "no 'weight'"),
        (lambda e, x: x[e.col] + x[e.col][..., None, None], "two axes"),
        (lambda e, x: x[e.col] @ np.ones(3), r"shapes \(8,\) and \(3,\)"),
        (lambda e, x: x[e.row], r"x has shape \(4, 8\), but is indexed by row.*needs \(3, 8\)"),
        (lambda e, x: (e.value, x[e.col]), "tuple"),
        (lambda e, x: operator.iadd(x[e.col], 1), "changed in place"),
        (lambda e, x: None, "a number or an array is needed, not None"),
    ],
)
def test_what_cannot_be_traced_is_named_with_the_users_line(A, function, message):
    with pytest.raises(sparse.SparseWaveError, match=message) as caught:
        sparse.aggregate(A, function, B)
    assert f"{__file__}:" in str(caught.value)


def test_an_error_quotes_the_line_that_caused_it(A):
    def rectified(e):
        if e.value > 0:
            return e.value
        return 0

    with pytest.raises(sparse.SparseWaveError, match=r"py:\d+: if e.value > 0:$"):
        sparse.aggregate(A, rectified)


@pytest.mark.parametrize(
    "arguments, options, message",
    [
        (["value"], {}, "function must be callable, not a str"),
        ([lambda e: 1, X], {}, r"function is called with \(entry, 1 operand\)"),
        (
            [lambda e: 1],
            {"epilogue": lambda t: t},
            r"epilogue is called with \(total, row, 0 operands\)",
        ),
        ([lambda e: 1], {"reduce": "prod"}, "reduce must be one of 'sum', "),
        ([lambda e: 1], {"reduce": "softmax"}, "a score and a message"),
        ([lambda e: 1], {"empty": "none"}, "empty must be a real number"),
        (
            [lambda e: 1],
            {"out": np.empty(3, "f")},
            "out has type float32, but the result has int64",
        ),
        ([lambda e: 1], {"out": np.empty(4, int)}, r"out has shape \(4,\)"),
        ([lambda e, x: x[e.col], X.astype(np.uint8)], {}, "x holds uint8; convert it"),
        ([lambda e, x: x[e.col], X.astype(complex)], {}, "x .*complex"),
        ([lambda e, x: x, 1j], {}, "x .*complex"),
        ([lambda e, x: x, "text"], {}, "x "),
        ([lambda e, x: x, None], {}, "x must be a dense array, not a NoneType"),
        ([lambda e, x: e.col * x, 2**70], {}, "does not fit its type"),
    ],
)
def test_bad_arguments_are_named(A, arguments, options, message):
    with pytest.raises(sparse.SparseWaveError, match=message):
        sparse.aggregate(A, *arguments, **options)


def test_map_entries_needs_one_number_for_each_entry(A):
    with pytest.raises(sparse.SparseWaveError, match=r"returns the shape \(8,\).*\.sum\(-1\)"):
        sparse.map_entries(A, lambda e, b: b[e.col], B)


UNARY = (
    "exp exp2 expm1 log log2 log10 log1p tanh sqrt ceil floor trunc rint sign square reciprocal "
    "abs isfinite"
)


def test_the_math_functions_are_numpys():
    values = np.array([0.3, 2.5, -1.5, 0, 7, np.inf, np.nan], np.float32)
    names = [name for name in UNARY.split() if name in functions.FUNCTIONS]
    assert names == UNARY.split()
    A = sparse.upload(scipy.sparse.eye_array(7, dtype=np.float32), device="emulator")

    def all_of(e, x, pick):
        return sum(
            np.where(pick == at, getattr(np, name)(x[e.col]), 0) for at, name in enumerate(names)
        )

    with np.errstate(all="ignore"):
        expected = np.column_stack([getattr(np, name)(values) for name in names])
    close(sparse.aggregate(A, all_of, values, np.arange(len(names))), expected)
