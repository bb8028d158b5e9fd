"""Calls that run on row windows, and the planner's choice of them."""

import numpy as np
import pytest
import scipy.sparse

from sparsewave import sparse
from sparsewave.bundle.chips import Target
from sparsewave.bundle.elements import dtype_of
from sparsewave.runtime.calls.call import run
from sparsewave.runtime.calls.explanation import explanation
from sparsewave.runtime.devices import open_device
from sparsewave.runtime.formats import planner, pruned_window_schedules, window_schedules, windows
from sparsewave.runtime.formats.window_plans import WindowSchedule
from sparsewave.runtime.matrices.csr import Csr
from sparsewave.runtime.operations import autograd, builtin, catalog
from sparsewave.runtime.patterns.matrix import Matrix
from sparsewave.runtime.tuning import candidates
from sparsewave.runtime.tuning.records import Record
from sparsewave.sparse.compilation import default_source
from tests.support import window_cases as cases
from tests.support.spmv_cases import matrix_with
from tests.support.window_cases import assert_close, assert_same_bits, blocky, dense, normal
from tests.support.workloads import plan_of, structure_of, workload_of

ROWS, COLUMNS = cases.SHAPE
ON_GPU = [pytest.param("gpu", element, marks=pytest.mark.gpu) for element in ("f16", "bf16")]
RDNA, CDNA = ("emulator:gfx1101", "f16"), ("emulator:gfx942", "bf16")
BLOCKY = blocky()
GFX942, SM_90 = Target.of("gfx942"), Target.of("sm_90")


def on(*emulated):
    return pytest.mark.parametrize("device, element", [*emulated, *ON_GPU], indirect=["device"])


@pytest.fixture
def csr(element):
    return blocky(element)


@pytest.fixture
def dtype(element):
    return dtype_of(element)


@pytest.fixture
def A(csr, device, monkeypatch):
    monkeypatch.setattr(windows, "_FEWEST_TILES", 16)  # So that the long windows are split.
    matrix = sparse.upload_csr(csr.offsets, csr.columns, csr.values, csr.shape, device=device)
    yield matrix
    assert "schedule row windows" in matrix.explain()
    assert "schedule segments" not in matrix.explain()


def spoiled(array):
    """Returns a copy with an infinity and a NaN, and the rows that have them."""
    array = array.copy()
    array[3].flat[0], array[690].flat[-1] = np.inf, np.nan
    return array, [3, 690]


@on(RDNA, CDNA)
@pytest.mark.parametrize("width", [24, 136], ids=["packed values", "padded values"])
def test_spmm(A, csr, dtype, width):
    B, C = normal(dtype, COLUMNS, width), normal(dtype, ROWS, width)
    expected = 2 * dense(csr) @ B.astype(float) - C.astype(float)
    assert_close(sparse.spmm(A, B, out=C, alpha=2, beta=-1), expected)
    assert "the longest windows are cut into" in A.explain()


@on(RDNA)
@pytest.mark.parametrize("width", [24, 136])
def test_an_infinity_changes_only_the_rows_that_name_it(A, csr, dtype, width):
    B = normal(dtype, COLUMNS, width)
    (bad, columns), before = spoiled(B), sparse.spmm(A, B)
    after, names = sparse.spmm(A, bad), dense(csr, 1)[:, columns].any(1)
    assert_same_bits(after[~names], before[~names])
    stored = scipy.sparse.csr_array((csr.values.astype(float), csr.columns, csr.offsets), csr.shape)
    assert_close(after, stored @ bad.astype(float))


def pruned(element="f16", shape=(125, 500)):
    weights = normal(float, *shape) * (np.random.default_rng(0).random(shape) < 0.3)
    weights[:, [10, 60]] = 1
    return Csr.from_scipy(scipy.sparse.csr_array(weights), dtype_of(element))


def shrink(target, monkeypatch):
    """Makes `pruned()` a large matrix for that chip."""
    monkeypatch.setattr(pruned_window_schedules, "_FEWEST_TILES", 2)
    monkeypatch.setitem(vars(target.chip), "compute_units", 2)


@pytest.mark.parametrize(
    "device, element, width",
    [
        (*RDNA, 16),
        (*CDNA, 8),
        (*CDNA, 72),
        *(
            pytest.param("gpu", element, width, marks=pytest.mark.gpu)
            for element in ("f16", "bf16")
            for width in (8, 16, 24, 64)
        ),
    ],
    indirect=["device"],
)
def test_large_pruned_weights_and_their_infinities(device, element, dtype, width, monkeypatch):
    shrink(open_device(device).target, monkeypatch)
    csr, B = pruned(element), normal(dtype, 500, width)
    A = sparse.upload_csr(csr.offsets, csr.columns, csr.values, csr.shape, device=device)
    assert_close(sparse.spmm(A, B), dense(csr) @ B.astype(float))
    assert "a wave takes two strips" in A.explain()
    assert "the longest windows are cut into" in A.explain()

    # Large terms that cancel make the bits depend on the order of the sums.
    B[[10, 60]] = [[2.0**15], [-(2.0**15)]]
    before = sparse.spmm(A, B)
    spoiled = [0, 1, 2, 3], [4, 5, 6, 7]  # Each place in a quad of columns.
    B[spoiled] = np.inf, np.nan, -np.inf, np.inf
    after, names = sparse.spmm(A, B), dense(csr, 1)[:, spoiled[0]] == 1
    assert_same_bits(after[~names.any(1)], before[~names.any(1)])
    found = after[:, spoiled[1]].astype(float)
    assert np.array_equal(~np.isfinite(found), names)
    with np.errstate(invalid="ignore"):
        expected = dense(csr)[:, spoiled[0]] * B[spoiled].astype(float)
    np.testing.assert_array_equal(found[names], expected[names])


def test_pruned_weights_fill_the_chip_in_one_round_and_packs_have_their_kernels(monkeypatch):
    csr = pruned()
    structure = structure_of.__wrapped__(csr, SM_90)

    def chosen(width):
        return window_schedules.choose(workload_of("spmm", csr, width), structure)[0]

    assert chosen(16).kernel.strips == 1
    shrink(SM_90, monkeypatch)
    assert [chosen(width).capacity for width in (16, 128, 256)] == [2, 4, 8]
    workload = workload_of("spmm", csr, 16)
    assert {*chosen(16).requests(workload, SM_90)} <= {*planner.catalog(workload, SM_90)}


@on(RDNA, CDNA)
def test_sddmm(A, csr, dtype):
    P, R = normal(dtype, ROWS, 40), normal(dtype, COLUMNS, 40)
    R[3, 0] = np.inf
    products = (P.astype(float) @ R.astype(float).T)[cases.coordinates(csr)]
    assert_close(sparse.sddmm(A, P, R.T).data.to_numpy(), products * csr.values.astype(float))


def attention_operands(dtype):
    return normal(dtype, ROWS, 2, 40), normal(dtype, COLUMNS, 2, 40), normal(dtype, COLUMNS, 2, 24)


@on(CDNA)
def test_attention_and_its_infinities(A, csr, dtype):
    Q, K, V = attention_operands(dtype)
    before = sparse.attention(A, Q, K, V, scale=0.3)
    assert_close(before, cases.attention(csr, Q, K, V, 0.3), rounds_weights=True)

    (K, columns), (V, _) = spoiled(K), spoiled(V)
    after, names = sparse.attention(A, Q, K, V, scale=0.3), dense(csr, 1)[:, columns].any(1)
    assert_same_bits(after[~names], before[~names])
    assert not np.isfinite(after[names].astype(float)).all((1, 2)).any()


@on(CDNA)
def test_results_repeat_in_any_order_of_waves(A, dtype, device, monkeypatch):
    operands = attention_operands(dtype)
    first = sparse.attention(A, *operands)
    for seed in (1, 2):
        monkeypatch.setattr(open_device(device), "seed", seed, raising=False)
        monkeypatch.setattr(open_device(device), "cohorts", 3, raising=False)
        assert_same_bits(sparse.attention(A, *operands), first)


@on(CDNA)
def test_a_user_s_score_bias_and_epilogue(A, csr, dtype):
    Q, K, V = (each[:, 0] for each in attention_operands(dtype))
    bias, (rows, columns) = normal(dtype, csr.nnz), cases.coordinates(csr)
    bias[rows == 2] = bias[::7] = -np.inf

    def term(e, Q, K, V, bias):
        score = np.tanh(Q[e.row] @ K[e.col] / 4) * e.value + bias[e.index]
        return np.where(e.col % 5 == e.row % 5, -np.inf, score), V[e.col]

    result = sparse.aggregate(
        A, term, Q, K, V, bias, reduce="softmax", epilogue=lambda total, row, *_: total + 1
    )
    scores = np.tanh(Q.astype(float) @ K.astype(float).T / 4) * dense(csr) + dense(csr, bias)
    scores[rows, columns] = np.where(columns % 5 == rows % 5, -np.inf, scores[rows, columns])
    assert_close(
        result, cases.softmax_weights(csr, scores) @ V.astype(float) + 1, rounds_weights=True
    )


@on(("emulator:gfx942", "f16"))
@pytest.mark.parametrize("size", [2.0**15, 2.0**-22])
def test_weights_beyond_the_range_of_f16_keep_their_digits(A, csr, dtype, size):
    x, scale = (
        (normal(float, COLUMNS, 8) / size**0.5 / 32).astype(dtype),
        np.full(ROWS, size, dtype),
    )
    result = sparse.aggregate(A, lambda e, x, s: s[e.row] * e.value * x[e.col], x, scale)
    assert_close(result, size * dense(csr) @ x.astype(float), rounds_weights=True)


@on(("emulator:gfx942", "f16"))
def test_weights_may_have_any_size_that_f32_has(A, csr, dtype):
    """In each row they also fall by 2 ** 70 after the first tiles, or rise by it."""
    x, (rows, columns) = normal(dtype, COLUMNS, 8), cases.coordinates(csr)
    sizes = 2.0 ** np.linspace(-110, 110, ROWS).round().astype(np.float32)
    w = normal(np.float32, csr.nnz) * sizes[rows]
    w[(columns < 100) == (rows % 2 == 0)] *= 2.0**-70
    result = np.empty((ROWS, 8), dtype)

    def unscaled(total, row, x, w, sizes):
        return (total / sizes[row]).astype(dtype)

    term = lambda e, x, w, _: w[e.index] * x[e.col]  # noqa: E731
    sparse.aggregate(A, term, x, w, sizes, epilogue=unscaled, out=result)
    assert_close(result, dense(csr, w) @ x.astype(float) / sizes[:, None], rounds_weights=True)


@on(CDNA)
def test_a_product_in_which_zero_beats_infinity(A, csr, dtype):
    """Derived gradients have such products."""
    (x, columns), w = spoiled(normal(dtype, COLUMNS, 8)), normal(dtype, csr.nnz)
    w[np.isin(csr.columns, columns) & (cases.coordinates(csr)[0] < 60)] = 0

    def term(e, x, w):
        product = w[e.index] * x[e.col]
        return np.where((w[e.index] == 0) & (product != product), 0, product)

    stored = scipy.sparse.csr_array(dense(csr, w))
    assert_close(sparse.aggregate(A, term, x, w), stored @ x.astype(float))


@on(CDNA)
def test_the_gradients_of_attention(csr, dtype, device):
    device, scale = open_device(device), 0.3
    matrix = Matrix.upload(csr, device, default_source)
    Q, K, V = (each[:, 0] for each in attention_operands(dtype))
    dO = normal(dtype, ROWS, 24)
    q, k, v, do = (each.astype(float) for each in (Q, K, V, dO))
    P = cases.softmax_weights(csr, q @ k.T * scale)
    out = (P @ v).astype(dtype)
    dS, own_dS = (
        P * (do @ v.T - (do * output).sum(1, keepdims=True)) * scale
        for output in (P @ v, out.astype(float))
    )

    dQ, dK, dV = map(np.empty_like, (Q, K, V))
    statistics = [np.empty(ROWS, np.float32) for _ in autograd.STATISTICS]
    arguments = dQ, *statistics, Q, K, V, out, dO, scale, 1, 0
    run(matrix, autograd.query_gradient, arguments)
    arguments = dK, dV, Q, K, V, dO, *statistics, scale, 1, 0
    run(matrix.transposed(), autograd.key_value_gradient, arguments)
    for result, expected in ((dQ, own_dS @ k), (dK, dS.T @ q), (dV, P.T @ do)):
        assert_close(result, expected, rounds_weights=True)
    for each in (matrix, matrix.transposed()):
        assert any(line.startswith("schedule row windows") for line in explanation(each))


def test_blocks_need_no_hint():
    rng = np.random.default_rng(0)
    blocks = scipy.sparse.kron(
        scipy.sparse.random_array((12, 40), density=0.1, rng=rng), np.ones((8, 8))
    )
    A = sparse.upload(blocks.tobsr((8, 8)), dtype="float16", device=RDNA[0])
    B = normal(np.float16, 320, 24)
    assert_close(sparse.spmm(A, B), blocks.toarray().astype(np.float16) @ B.astype(float))
    assert "schedule row windows" in A.explain()


def scattered():
    return matrix_with([40] * 64, 5000, "float16")


@pytest.mark.parametrize(
    "csr, target, name, width, reason",
    [
        (scattered(), GFX942, "spmm", 64, "their tiles would have a fill of 6%, and need 15%"),
        (BLOCKY, GFX942, "spmm", 47, "not aligned multiples of 8"),
        (BLOCKY, GFX942, "attention", 136, "dense rows are too long"),
        (blocky(density=0.02), GFX942, "spmm", 64, "fewer than 2,048 entries"),
        (BLOCKY, Target.of("gfx1030"), "spmm", 64, "kernels for gfx1030 wave32 have none"),
        (BLOCKY, Target.of("gfx1101", 64), "spmm", 64, "kernels for gfx1101 wave64 have none"),
    ],
)
def test_the_planner_says_why_it_keeps_to_segments(csr, target, name, width, reason):
    plan = plan_of(name, csr, target, width)
    assert plan.schedule == "segments"
    assert reason in " ".join(plan.reasons)


def test_repeated_entries_keep_to_segments():
    structure = structure_of.__wrapped__(csr := blocky(), GFX942)
    structure.survey = structure.survey._replace(descents=1)
    assert planner.plan(workload_of("spmm", csr, 64), structure).schedule == "segments"


def test_wide_floats_are_never_narrowed():
    assert plan_of("spmm", blocky("f32"), GFX942, 64).schedule == "segments"


@pytest.mark.parametrize("block, height", [(16, 16), (64, 64)])
def test_the_height_follows_the_blocks(block, height):
    pattern = scipy.sparse.kron(scipy.sparse.eye_array(256 // block), np.ones((block, 64)), "csr")
    csr = Csr(pattern.indptr, pattern.indices, pattern.data.astype(np.float16), pattern.shape)
    schedule, _ = window_schedules.choose(workload_of("spmm", csr, 64), structure_of(csr, GFX942))
    assert schedule.kernel.height == height


@pytest.mark.parametrize("name", ["spmm", "sddmm", "attention"])
@pytest.mark.parametrize("width", [8, 64, 128])
def test_packs_have_every_candidate_and_records_tell_them_apart(name, width):
    csr = BLOCKY
    workload = workload_of(name, csr, width)
    offered = candidates.candidates_for(workload, structure_of(csr, GFX942))
    assert isinstance(offered[0].schedule, WindowSchedule)
    assert {type(each.schedule).__name__ for each in offered[1:]} > {"WindowSchedule"}
    assert set(offered[0].schedule.requests(workload, GFX942)) <= {
        *planner.catalog(workload, GFX942)
    }
    packed = set(candidates.catalog(workload, GFX942))
    for each in offered:
        assert set(each.schedule.requests(workload, GFX942)) <= packed
        assert Record(each.settings, False, 1, 1).pick(offered) is each


def test_the_operations_that_are_made_of_products():
    def is_supported(operation):
        return all(map(window_schedules.supports, catalog.workloads(operation, "f16", "i32")))

    others = autograd.softmax, autograd.softmax_gradient, autograd.maximum
    others += autograd.maximum_x_gradient, autograd.maximum_values_gradient
    assert not any(map(is_supported, (builtin.spmv, *others)))
    assert all(is_supported(each) for each in autograd.OPERATIONS if each not in others)
