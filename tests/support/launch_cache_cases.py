"""Calls like earlier ones. A test module supplies `device`, and `lend` to put arrays there."""

import numpy as np
import pytest

from sparsewave import sparse
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.calls.operands import CallArrays
from sparsewave.tools.running import reference
from tests.support.library_cases import CSR, SIZE, X
from tests.support.product_cases import assert_right, dense
from tests.support.spmv_cases import assert_product, upload, vector
from tests.support.view_cases import forget_views, view_of

WIDTH = 8
PANEL = SIZE, WIDTH
OPERATIONS = {
    # The inputs' shapes, the output's, and the reference.
    "spmv": ([(SIZE,)], (SIZE,), reference.product),
    "spmm": ([PANEL], PANEL, reference.product),
    "sddmm": ([PANEL] * 2, (CSR.nnz,), reference.sampled),
    "attention": (
        [PANEL] * 3,
        PANEL,
        lambda csr, *given: reference.attention(csr, *given[:3], WIDTH**-0.5, *given[3:]),
    ),
}


def transposed(array):
    return array.transposed() if isinstance(array, DeviceArray) else array.T


def part(array, first, count):
    if not isinstance(array, DeviceArray):
        return array[first : first + count]
    address = array.address + first * array.dtype.itemsize
    return DeviceArray(array.layout._replace(shape=(count, *array.shape[1:])), address, array)


def on_host(array):
    return sparse.to_device(array).to_numpy()


def cache(function, *arguments, **options):
    """Makes a call until the launch cache holds it, and returns the last result."""
    function(*arguments, **options)
    return function(*arguments, **options)


def forbid_checks(monkeypatch):
    """From here on, a call that misses the launch cache fails."""
    monkeypatch.setattr(CallArrays, "__init__", lambda *_: pytest.fail("it missed the cache"))


class LaunchCacheCases:
    @pytest.fixture(params=["planned", "view"])
    def A(self, request, device, monkeypatch):
        forget_views(monkeypatch)
        return upload(CSR, device) if request.param == "planned" else view_of(CSR, device)

    @pytest.mark.parametrize("name", OPERATIONS)
    def test_other_arrays_and_scalars_need_no_checks(self, A, lend, name, monkeypatch):
        shapes, shape, expect = OPERATIONS[name]
        for seed, alpha, beta in [(0, 1.0, 0.0), (1, 1.0, 0.0), (2, -0.5, 2.0), (3, 3.0, 0.0)]:
            *inputs, old = dense([*shapes, shape], "float32", seed)
            *arrays, out = map(lend, (*inputs, old))
            if name == "sddmm":
                arrays[1] = transposed(arrays[1])
            assert getattr(sparse, name)(A, *arrays, alpha=alpha, beta=beta, out=out) is out
            assert_right(on_host(out), expect(CSR, *inputs, alpha, beta, old))
            if seed:
                forbid_checks(monkeypatch)

    @pytest.mark.parametrize("shape", [(SIZE,), PANEL], ids=["spmv", "spmm"])
    def test_a_product_with_no_out_needs_no_checks_and_is_a_new_array(
        self, A, lend, shape, monkeypatch
    ):
        inputs = dense([shape] * 3, "float32")
        first, *others = map(lend, inputs)
        results = [cache(A.__matmul__, first)]
        forbid_checks(monkeypatch)
        results += [A @ x for x in others]
        assert len({result.address for result in results}) == 3
        for result, x in zip(results, inputs, strict=True):
            assert_product(result, CSR, x)

    def test_beta_needs_out_even_after_calls_without(self, A, lend):
        cache(sparse.spmv, A, lend(X), beta=0.0)
        with pytest.raises(sparse.SparseWaveError, match="out must be given"):
            sparse.spmv(A, lend(X), beta=1.0)

    def test_a_host_operand_is_read_anew(self, A, lend):
        out = lend(X)
        for x in (vector(SIZE, "float32", seed) for seed in range(3)):
            assert_product(A @ x, CSR, x)
            assert_product(on_host(sparse.spmv(A, x, out=out)), CSR, x)

    def test_a_given_scale_is_not_remembered(self, A, lend):
        inputs = dense([PANEL] * 3, "float32")
        *arrays, out = map(lend, (*inputs, inputs[0]))
        for scale in (0.5, 0.5, 2.0, None, None, None, 0.25):
            sparse.attention(A, *arrays, scale=scale, out=out)
            assert_right(on_host(out), reference.attention(CSR, *inputs, scale or WIDTH**-0.5))

    @pytest.mark.parametrize("first", [0, 4, 88, 92, 180, 184])
    def test_an_output_may_come_to_overlap_an_input(self, A, lend, first):
        (table,) = dense([(4 * SIZE,)], "float32")
        shared = lend(table)
        cache(sparse.spmv, A, lend(X), out=lend(X))
        out = sparse.spmv(A, part(shared, 92, SIZE), out=part(shared, first, SIZE))
        assert_product(on_host(out), CSR, table[92 : 92 + SIZE])

    def test_an_array_may_come_to_be_misaligned(self, A, lend):
        (table,) = dense([(SIZE * WIDTH + 1,)], "float32")
        shared, out = sparse.to_device(lend(table)), lend(np.zeros(PANEL, "f"))
        for first in (0, 0, 1, 1, 0, 1):
            B = part(shared, first, SIZE * WIDTH).reshaped(PANEL)
            expected = reference.product(CSR, table[first:][: SIZE * WIDTH].reshape(PANEL))
            assert_right(on_host(sparse.spmm(A, B, out=out)), expected)
        assert len(A._matrix.history.plans) == 2

    @pytest.mark.parametrize(
        "changes, message",
        [
            ({"x": X[1:]}, "x has shape"),
            ({"x": X.astype("d")}, "x has type float64"),
            ({"out": X[1:]}, "out has shape"),
            ({"alpha": "2"}, "alpha must be a real number"),
            ({"alpha": np.complex64(1j)}, "alpha must be a real number"),
            ({"alpha": 1e300}, "from alpha, does not fit"),
            ({"alpha": 10**400}, "alpha is too large for a float"),
            ({"mapping": "none"}, "unknown SpMV mapping"),
            ({"stream": "none"}, "stream must be a stream"),
        ],
    )
    def test_bad_input_is_refused_even_after_good(self, A, lend, changes, message):
        good = {"x": lend(X), "out": lend(X)}
        cache(sparse.spmv, A, **good, alpha=2)
        cache(sparse.spmv, A, **good)
        bad = {name: lend(given) if name in good else given for name, given in changes.items()}
        with pytest.raises(sparse.SparseWaveError, match=message):
            sparse.spmv(A, **good | bad)
        assert_product(on_host(good["out"]), CSR, X)

    def test_what_is_closed_is_refused(self, A, lend):
        x, out = sparse.to_device(lend(X)), lend(X)
        cache(sparse.spmv, A, x, out=out)
        x.close()
        with pytest.raises(sparse.SparseWaveError, match="x is closed"):
            sparse.spmv(A, x, out=out)
