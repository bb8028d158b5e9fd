"""Calls that run on short windows, as they do once the tuner has picked those."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse

from sparsewave import sparse
from sparsewave.bundle.chips import Target
from sparsewave.bundle.elements import dtype_of
from sparsewave.runtime.formats import planner, short_window_schedules
from sparsewave.runtime.formats.short_window_schedules import ShortWindowSchedule
from sparsewave.runtime.tuning import candidates
from sparsewave.runtime.tuning.records import Record
from sparsewave.sparse.compilation import default_source
from tests.support import window_cases as cases
from tests.support.spmv_cases import matrix_with
from tests.support.window_cases import blocky, dense, normal
from tests.support.workloads import plan_of, structure_of, workload_of

ROWS, COLUMNS = cases.SHAPE
ON_GPU = [pytest.param("gpu", element, marks=pytest.mark.gpu) for element in ("f32", "f64")]
RDNA, CDNA = ("emulator:gfx1101", "f32"), ("emulator:gfx942", "f64")
DENSITY = 0.6
SPIR_V_MAGIC = (0x07230203).to_bytes(4, "little")
BLOCKY = blocky("f32", DENSITY)


def on(*emulated):
    return pytest.mark.parametrize("device, element", [*emulated, *ON_GPU], indirect=["device"])


@pytest.fixture
def csr(element):
    return blocky(element, DENSITY)


@pytest.fixture
def dtype(element):
    return dtype_of(element)


@pytest.fixture
def A(csr, device, monkeypatch):
    def tallest(workload, structure):
        offered = short_window_schedules.alternatives(workload, structure)
        short = [each for each in offered if isinstance(each, ShortWindowSchedule)]
        return replace(max(short, key=lambda each: each.height), capacity=16), []

    monkeypatch.setattr(short_window_schedules, "choose", tallest)
    matrix = sparse.upload_csr(csr.offsets, csr.columns, csr.values, csr.shape, device=device)
    yield matrix
    assert "schedule short windows" in matrix.explain()
    assert "the longest windows are cut into" in matrix.explain()


def assert_close(result, expected):
    """Operands that were rounded to a narrower type would be far outside this."""
    np.testing.assert_allclose(result, expected, 0, 2000 * np.finfo(result.dtype).eps)


@on(RDNA)
def test_spmm_and_its_infinities(A, csr, dtype):
    B = normal(dtype, COLUMNS, 72)
    B[3, 0], B[690, -1] = np.inf, np.nan
    stored = scipy.sparse.csr_array((csr.values.astype(float), csr.columns, csr.offsets), csr.shape)
    assert_close(sparse.spmm(A, B), stored @ B.astype(float))


@on(CDNA, RDNA)
def test_sddmm(A, csr, dtype):
    """In f32 its panels are whole."""
    depth = 64 if dtype == np.float32 else 40
    P, R = normal(dtype, ROWS, depth), normal(dtype, COLUMNS, depth)
    R[3, 5] = np.inf
    products = (P.astype(float) @ R.astype(float).T)[cases.coordinates(csr)]
    assert_close(sparse.sddmm(A, P, R.T).data.to_numpy(), products * csr.values)


@pytest.mark.parametrize(
    "device, element, depth, width",
    [
        (*RDNA, 40, 24),
        (CDNA[0], "f32", 128, 128),
        *(
            pytest.param("gpu", element, *lengths, marks=pytest.mark.gpu)
            for element in ("f32", "f64")
            for lengths in ((40, 24), (64, 64), (128, 128))
        ),
    ],
    indirect=["device"],
)
def test_attention_with_a_bias(A, csr, dtype, depth, width):
    Q, K = normal(dtype, ROWS, depth), normal(dtype, COLUMNS, depth)
    V, bias = normal(dtype, COLUMNS, width, seed=2), normal(dtype, csr.nnz)
    slopes = (np.arange(COLUMNS) - np.arange(ROWS)[:, None]) / 16
    weights = cases.softmax_weights(csr, Q.astype(float) @ K.T / 8 + dense(csr, bias) + slopes)
    expected = weights @ V
    V[3, 5] = expected[weights[:, 3] > 0, 5] = np.inf

    def term(e, Q, K, V, bias):
        slope = (e.col - e.row).astype(dtype) / 16
        return Q[e.row] @ K[e.col] / 8 + bias[e.index] + slope, V[e.col]

    assert_close(sparse.aggregate(A, term, Q, K, V, bias, reduce="softmax"), expected)


@pytest.mark.parametrize(
    "name, width",
    [("spmm", 8), ("spmm", 16), ("spmm", 96), ("sddmm", 32), ("attention", 16), ("attention", 32)],
)
def test_the_narrow_panels_of_default_plans(device, name, width, monkeypatch):
    monkeypatch.setattr(short_window_schedules, "_REPAYS_A_SAMPLE", 0)
    csr = blocky("f32", 0.95)
    A = sparse.upload_csr(csr.offsets, csr.columns, csr.values, csr.shape, device=device)
    P, R = (normal(np.float32, count, 2, width) for count in cases.SHAPE)
    left, right = P[:, 0].copy(), R[:, 0].copy()
    if name == "spmm":
        assert_close(sparse.spmm(A, right), dense(csr) @ right)
    elif name == "sddmm":
        products = (left.astype(float) @ right.T)[cases.coordinates(csr)]
        assert_close(sparse.sddmm(A, left, right.T).data.to_numpy(), products * csr.values)
    else:
        assert_close(sparse.attention(A, P, R, R, scale=0.25), cases.attention(csr, P, R, R, 0.25))
    assert "schedule short windows" in A.explain()


def offered(name, csr, width, target):
    found = candidates.candidates_for(workload_of(name, csr, width), structure_of(csr, target))
    return found, [each for each in found if isinstance(each.schedule, ShortWindowSchedule)]


@pytest.mark.parametrize("name", ["spmm", "sddmm", "attention"])
def test_a_small_matrix_keeps_to_segments_but_packs_and_records_know_them(name):
    csr, target = BLOCKY, Target.of("sm_90")
    for width in (32, 64, 96, 256):
        everything, short = offered(name, csr, width, target)
        assert short
        assert everything[0] not in short
        packed = set(candidates.catalog(everything[0].workload, target))
        for each in everything:
            assert set(each.schedule.requests(each.workload, target)) <= packed
            assert Record(each.settings, False, 1, 1).pick(everything) is each


@pytest.mark.parametrize("name", ["spmm", "sddmm", "attention"])
@pytest.mark.parametrize(
    "density, width, schedule",
    [
        *((0.9, width, "short windows") for width in (32, 64)),
        *((0.4, 64, "segments"), (0.9, 72, "segments"), (0.9, 4, "segments")),
    ],
)
def test_a_large_matrix_gets_them_if_its_rows_share_enough_and_fill_the_panels(
    name, density, width, schedule, monkeypatch
):
    monkeypatch.setattr(short_window_schedules, "_REPAYS_A_SAMPLE", 0)
    csr, target = blocky("f32", density), Target.of("sm_90")
    plan = plan_of(name, csr, target, width)
    assert plan.schedule == schedule
    assert plan.steps[0].request in {*planner.catalog(workload_of(name, csr, width), target)}


def test_nvidia_s_kernels_prefetch_and_spir_v_s_ignore_the_hint():
    def compiled(chip):
        requests = planner.catalog(workload_of("spmm", BLOCKY, 64), Target.of(chip))
        short = [each for each in requests if each.name == "short_windows"]
        assert len(short) == 5
        return [default_source().program(each).kernels[0].code for each in short]

    assert all(b"prefetch.global.L2" in code for code in compiled("sm_90"))
    assert all(code.startswith(SPIR_V_MAGIC) for code in compiled("spirv-subgroups"))


def test_rows_that_share_little_are_offered_none():
    _, short = offered("spmm", matrix_with([40] * 64, 5000, "float32"), 64, Target.of("sm_90"))
    assert not short
