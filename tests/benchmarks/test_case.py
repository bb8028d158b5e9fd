"""Checking and timing, on an emulator with a false clock."""

import numpy as np
import pytest

from sparsewave.benchmarks import once, suite
from sparsewave.benchmarks.case import Bench, PeerError
from sparsewave.benchmarks.checking import Checker
from sparsewave.benchmarks.peers import softmax, vendor
from sparsewave.benchmarks.peers.rocsparse import Rocsparse
from sparsewave.benchmarks.problem import Problem
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.devices import open_device
from sparsewave.runtime.matrices.csr import Csr
from sparsewave.runtime.tuning import samples
from sparsewave.runtime.tuning.samples import RandomArray, WrongResultError
from sparsewave.tools.running.operations import OPERATIONS, SPMM, SPMV, RunOptions
from tests.support.clocked import SECONDS_A_LAUNCH
from tests.support.stand_in import sparse_library

LENGTHS = [0, 1, 3, 40, *[2] * 50, 9, 0]


@pytest.fixture
def library(monkeypatch):
    return sparse_library.install(monkeypatch)


@pytest.fixture(scope="module")
def matrix():
    random = np.random.default_rng(0)
    columns = np.concatenate([random.permutation(70)[:length] for length in LENGTHS])
    values = random.uniform(1, 2, len(columns))
    csr = Csr.from_arrays(np.cumsum([0, *LENGTHS]), columns, values, (len(LENGTHS), 70), "f32")
    return suite.SuiteMatrix("ragged", suite.REAL, csr)


@pytest.fixture
def sampling(monkeypatch):
    monkeypatch.setattr("sparsewave.benchmarks.problem._CHECKED_PRODUCTS", 80)
    monkeypatch.setattr(samples, "_PERIOD", 37)


def test_an_operand_is_the_same_on_both_sides(sampling):
    dense = RandomArray.random("b", (30, 1, 7), np.dtype("f4"))
    on_device = dense.upload(open_device("emulator")).to_numpy()
    assert np.array_equal(on_device[[0, 5, 29]], dense.rows(np.array([0, 5, 29])))
    assert len(np.unique(on_device, axis=0)) == 30


def test_a_sample_has_both_ends_and_every_order_of_length(matrix, sampling):
    checked = Problem.of(matrix, SPMM, 4).checked
    assert {0, 1, 3, 54, 55} <= set(checked)
    assert len(checked) < len(LENGTHS) / 2


def test_the_limit_counts_each_array_once(matrix):
    structure, nnz = 57 + sum(LENGTHS), sum(LENGTHS)
    words = {
        "spmm": structure + nnz + (56 + 70) * 4,
        "sddmm": structure + 2 * nnz + (56 + 70) * 4,
        "attention": structure + 2 * (56 + 70) * 4,
    }
    for name, count in words.items():
        assert Problem.of(matrix, OPERATIONS[name], 4).traffic_bytes == 4 * count


def test_the_check_finds_poison_anywhere_and_an_error_in_the_sample(matrix, sampling, monkeypatch):
    monkeypatch.setattr("sparsewave.benchmarks.checking._WINDOW_BYTES", 100)
    device, problem = open_device("emulator"), Problem.of(matrix, SPMM, 4)
    right = matrix.csr.to_scipy() @ problem.inputs["b"].rows(np.arange(70))

    def check(row, change):
        result = right.copy()
        result[row, 2] += change
        return Checker(device).check(problem, DeviceArray.from_numpy(device, result))

    assert check(0, 0).is_right
    unchecked = max(set(range(56)) - set(problem.checked))
    with pytest.raises(WrongResultError, match=rf"\[{unchecked}\] is unwritten"):
        check(unchecked, np.nan)
    with pytest.raises(WrongResultError, match="1 of .* elements are wrong"):
        check(54, 1e-3)


@pytest.mark.parametrize(
    "name, width, algorithm, milliseconds",
    [
        ("spmv", 1, "CSR_ALG1", 4),
        ("spmm", 4, "CSR_ALG3", 2),
        ("sddmm", 4, "-major", 8),
        ("attention", 4, "-major + CSR_ALG3", 8 + 1 + 2),
    ],
)
def test_both_sides_of_each_operation(
    library, matrix, sampling, name, width, algorithm, milliseconds
):
    operation = OPERATIONS[name]
    case = Bench(library.device).load(Problem.of(matrix, operation, width))
    peer = case.time_peer()
    assert peer.algorithm.endswith(algorithm)
    assert peer.timing.median == pytest.approx(milliseconds / 1000)
    assert not peer.refusals
    assert not library.descriptors

    ours = case.time_plan(operation.plan(matrix.csr, case.matrix.pattern, RunOptions(width)))
    assert ours.timing.median == pytest.approx(len(ours.kernels) * SECONDS_A_LAUNCH)


@pytest.fixture
def amd_bench(library):
    bench = Bench(library.device)
    bench.library = Rocsparse(library.device, sparse_library.RocmLibrary(library))
    return bench


@pytest.mark.parametrize(
    "name, width, algorithm, refused",
    [
        ("spmv", 1, "CSR_ADAPTIVE", ["CSR_NNZ_SPLIT"]),
        ("spmm", 4, "CSR_MERGE_PATH", []),
        ("sddmm", 4, "-major", []),
        ("attention", 4, "-major + CSR_MERGE_PATH", []),
    ],
)
def test_rocsparse_does_each_operation(amd_bench, library, matrix, name, width, algorithm, refused):
    peer = amd_bench.load(Problem.of(matrix, OPERATIONS[name], width)).time_peer()
    assert peer.algorithm.endswith(algorithm)
    assert list(peer.refusals) == refused
    assert not library.descriptors
    assert amd_bench.library.version == "3.4.1"


def test_rocsparse_skips_preprocessing_only_where_that_is_safe(amd_bench, matrix):
    a = vendor.PlainCsr.upload(matrix.csr, amd_bench.device)
    labels = dict(once.theirs(amd_bench.library, "spmm", a, None, None))
    assert [label for label in labels if "preprocessed" not in label] == ["CSR_ROW_SPLIT"]


def test_the_peer_is_the_fastest_algorithm_that_is_right(library, matrix):
    case = Bench(library.device).load(Problem.of(matrix, SPMV))
    assert case.time_peer().algorithm == "CSR_ALG1"
    library.idle.add(("SpMV", 2))  # The right result is still in the output.
    library.unsupported.add(("SpMV", 0))
    peer = case.time_peer()
    assert peer.algorithm == "CSR_ALG2"
    assert "are wrong" in peer.refusals["CSR_ALG1"]
    assert "NOT_SUPPORTED" in peer.refusals["ALG_DEFAULT"]
    library.idle.add(("SpMV", 3))
    with pytest.raises(PeerError, match="no algorithm of cuSPARSE works"):
        case.time_peer()


def test_sliced_ellpack_is_a_peer_where_it_pads_little(library, matrix, monkeypatch):
    monkeypatch.setitem(sparse_library.SECONDS["SpMV"], 5, 1e-3)
    [even] = suite.load(suite.select(["stencil7"]), shrink=20_000)
    peers = (Bench(library.device).load(Problem.of(m, SPMV)).time_peer() for m in (even, matrix))
    assert [peer.algorithm for peer in peers] == ["SELL_ALG1", "CSR_ALG1"]
    assert not library.descriptors


def test_a_plan_gets_no_credit_for_what_the_peer_wrote(library, matrix):
    case = Bench(library.device).load(Problem.of(matrix, SPMV))
    case.time_peer()
    plan = SPMV.plan(matrix.csr, case.matrix.pattern, RunOptions())
    with pytest.raises(WrongResultError, match="unwritten"):
        case.time_plan(plan._replace(steps=()))


def test_the_softmax_schedule_takes_every_row_once_and_long_ones_first():
    lengths = np.array([0, 8, 9, 5000, 300, *[1] * 600], np.int32)
    tasks, rows = softmax.schedule(np.append(0, np.cumsum(lengths)))
    assert rows.tolist() == [3, 4, 2, 1, *range(5, 605)]
    assert tasks.tolist() == [[0, 1, 9], [1, 1, 5], [2, 1, 1], [3, 512, 0], [515, 89, 0]]
