from dataclasses import replace

import numpy as np
import pytest

from sparsewave import sparse
from sparsewave.runtime.arrays import DeviceArray, Layout
from sparsewave.runtime.devices import open_device
from sparsewave.runtime.formats import segment_schedules, segments
from sparsewave.tools.running import reference
from tests.support.launch_cache_cases import cache
from tests.support.product_cases import (
    Attention,
    Spmm,
    assert_right,
    check,
    check_width,
    dense,
    each_operation,
)
from tests.support.spmv_cases import matrix_with, upload
from tests.support.workloads import packing_of, plan_of, structure_of, workload_of

DEVICE = "emulator:gfx1101"


@pytest.mark.parametrize("operation", [Spmm, Attention])
def test_the_order_in_which_waves_run_changes_no_bit(operation, monkeypatch):
    csr = matrix_with([1500, 3, 70, 900], 1500, "float32")
    inputs, results = dense(operation.shapes(csr, 32)[0], "float32"), set()
    monkeypatch.setattr(open_device(DEVICE), "cohorts", 3)
    for seed in range(3):
        monkeypatch.setattr(open_device(DEVICE), "seed", seed)
        results.add(check(operation, csr, inputs, DEVICE).tobytes())
    assert len(results) == 1


@pytest.mark.parametrize(
    "name, operation, width, longest",
    [
        ("spmm", Spmm, 32, 300),
        ("spmm", Spmm, 128, 300),
        ("spmm", Spmm, 128, 5000),
        ("attention", Attention, 64, 300),
    ],
)
def test_tilings_for_a_matrix_that_fills_the_chip(name, operation, width, longest, monkeypatch):
    structure = [longest, *[0, 1, 2, 5] * 15], longest
    csr = matrix_with(*structure, "float32")
    question = workload_of(name, csr, width), structure_of(csr, open_device(DEVICE).target)
    usual, rules = (
        segment_schedules.choose(*question)[0].tiling,
        segment_schedules._rules(question[0]),
    )
    slow = rules._replace(paces=[rules.paces[0]._replace(lanes_per_unit=0.1)])
    monkeypatch.setattr(segment_schedules, "_rules", lambda _: slow)
    assert segment_schedules.choose(*question)[0].tiling != usual
    check_width(operation, structure, width, DEVICE, "float32")


@each_operation
def test_slots_past_32_bits_widen_the_indices(operation, monkeypatch):
    monkeypatch.setattr(segments, "MOST_SLOTS_IN_32_BITS", 100)
    structure = [0, 5, 1200, 70], 1200
    plan = plan_of("spmm", matrix_with(*structure, "float32"), open_device(DEVICE).target, 32)
    assert packing_of(plan).arrays["slot_columns"].dtype == np.int64
    check_width(operation, structure, 32, DEVICE, "float32")


@each_operation
def test_elements_past_four_billion_are_addressed(operation):
    """Only the operands' last rows exist, so the emulator faults on an address that wrapped."""
    small, skipped = matrix_with([2, 3], 3, "float32"), 2**30
    large = replace(small, columns=small.columns + skipped, shape=(2, skipped + 3))
    inputs = dense(operation.shapes(small, 32)[0], "float32")

    def extended(array):
        if len(array) == 32:
            return extended(array.T).transposed()
        tail = sparse.to_device(array, device=DEVICE)
        layout = Layout(tail.layout.device, tail.dtype, (skipped + 3, 32), (32, 1))
        whole = DeviceArray(layout, (tail.address - skipped * 32 * 4) % 2**64, tail)
        whole.bounds = tail.bounds
        return whole

    expected = operation.expect(small, *inputs)
    operands = [array if len(array) == 2 else extended(array) for array in inputs]
    result = operation.run(upload(large, DEVICE), *operands, out=expected.poison())
    assert_right(result, expected)


@each_operation
def test_a_call_with_out_allocates_nothing(operation, monkeypatch):
    csr = matrix_with([3, 0, 9], 20, "float32")
    shapes, shape = operation.shapes(csr, 32)
    arrays = dense([*shapes, shape], "float32")
    *inputs, out = (
        sparse.to_device(a.T, device=DEVICE).transposed()
        if a.shape == (32, 20)
        else sparse.to_device(a, device=DEVICE)
        for a in arrays
    )
    A = upload(csr, DEVICE)
    operation.run(A, *inputs, out=out)
    for forbidden in ("allocate", "synchronize"):
        monkeypatch.setattr(open_device(DEVICE), forbidden, None)
    operation.run(A, *inputs, alpha=2, out=out)
    monkeypatch.undo()
    assert_right(out, operation.expect(csr, *arrays[:-1], 2))


def test_matmul_takes_matrices_from_anywhere():
    A = sparse.upload_csr([0, 2], [0, 1], [2.0, 3.0], (1, 2), "float32", DEVICE)
    assert (A @ [[1, 0, 0.5], [0, 1, 2]]).tolist() == [[2, 3, 7]]
    assert (A @ sparse.to_device([[1], [1]], "float32", DEVICE)).to_numpy().tolist() == [[5]]
    assert "groups of" in A.explain()


def test_attention_scales_by_the_depth_unless_told():
    csr = matrix_with([3, 9], 20, "float32")
    Q, K, V = dense([(2, 16), (20, 16), (20, 32)], "float32")
    result = sparse.attention(upload(csr, DEVICE), Q, K, V)
    assert_right(result, reference.attention(csr, Q, K, V, 0.25))


@pytest.mark.parametrize(
    "function, shapes, options, message",
    [
        (sparse.spmm, [(3,)], {}, r"B must have 2 dimensions, but has shape \(3,\)"),
        (sparse.spmm, [(2, 4)], {}, r"B has shape \(2, 4\), .* needs \(3, 4\)"),
        (sparse.spmm, [(3, 4)], {"beta": 1}, "out must be given"),
        (sparse.spmm, [(3, 4)], {"mapping": "wave-per-row"}, "unknown SpMM mapping"),
        (sparse.spmm, [(3, 4)], {"block_size": 64}, "needs a mapping by name"),
        (sparse.sddmm, [(2, 4), (3, 4)], {}, r"R has shape \(3, 4\), .* need \(4, 3\)"),
        (sparse.sddmm, [(3, 4), (4, 3)], {}, r"P has shape \(3, 4\)"),
        (sparse.attention, [(2, 4), (3, 5), (3, 4)], {}, r"K has shape \(3, 5\)"),
        (sparse.attention, [(2, 2, 4), (3, 2, 4), (3, 4)], {}, "V must have 3 dimensions"),
        (sparse.attention, [(2, 2, 4), (3, 2, 4), (3, 1, 4)], {}, r"V has shape \(3, 1, 4\)"),
        (sparse.attention, [(2, 4), (3, 4), (3, 4)], {"scale": "1"}, "scale must be a real"),
    ],
)
def test_bad_input_is_named(function, shapes, options, message):
    A = upload(matrix_with([1, 2], 3, "float32"), DEVICE)
    with pytest.raises(ValueError, match=message):
        function(A, *dense(shapes, "float32"), **options)


def test_the_references_agree_with_dense_algebra_and_miss_no_entry():
    csr = matrix_with([4, 30, 1], 30, "float32")
    matrix, (Q, K, V) = csr.to_scipy().toarray(), dense([(3, 8), (30, 8), (30, 5)], "float32")
    products = Q.astype(float) @ K.T
    np.testing.assert_allclose(reference.sampled(csr, Q, K).exact, (matrix * products)[matrix != 0])

    def attended(pattern):
        weights = np.exp(products / 2) * (pattern != 0)
        return weights @ V / weights.sum(axis=1, keepdims=True)

    expected = reference.attention(csr, Q, K, V, 0.5)
    assert expected.compare(attended(matrix).astype(np.float32)).is_right
    matrix[1, 7] = 0
    assert expected.compare(attended(matrix)).wrong == 5


def test_a_later_call_waits_for_the_sddmm_that_reads_its_output(monkeypatch):
    A, device, waits = upload(matrix_with([2, 1], 2, "float32"), DEVICE), open_device(DEVICE), []
    P, R, B, out = (
        sparse.to_device(np.ones(shape, "f"), device=DEVICE) for shape in [(2, 2)] * 3 + [3]
    )
    cache(sparse.spmm, A, B, out=R)
    sparse.sddmm(A, P, R, out=out, stream=device.create_stream())
    monkeypatch.setattr(device, "synchronize", lambda *stream: waits.append(stream))
    sparse.spmm(A, B, out=R)
    assert waits == [()]
