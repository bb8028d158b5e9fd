"""The tuner, on an emulator whose clock counts launches."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

from sparsewave import sparse
from sparsewave.runtime.devices.device import OutOfMemoryError
from sparsewave.runtime.formats import mappings, planner
from sparsewave.runtime.formats.schedule import Schedule
from sparsewave.runtime.kernels.source import KernelSource, MissingKernelError
from sparsewave.runtime.patterns.matrix import Matrix
from sparsewave.runtime.tuning import pruning, records, tuner
from sparsewave.runtime.tuning.candidates import Candidate, candidates_for
from sparsewave.runtime.tuning.harness import Harness
from sparsewave.runtime.tuning.samples import WrongResultError
from sparsewave.runtime.tuning.tuner import Tuner
from sparsewave.sparse.compilation import default_source
from sparsewave.tools import run
from tests.support.clocked import ClockedEmulator
from tests.support.product_cases import Attention, Sddmm, Spmm, check, dense
from tests.support.spmv_cases import assert_product, matrix_with, upload, vector
from tests.support.view_cases import on
from tests.support.workloads import structure_on, trace_of, workload_of

CSR, X = matrix_with([3, 0, 9, 1], 20, "float32"), vector(20, "float32")
EXAMPLE = Path(__file__).parents[3] / "examples" / "divisors.mtx"
VERSION_1 = {
    "version": 1,
    "settings": {"launches": 2},
    "exhaustive": False,
    "seconds": 0.002,
    "default_seconds": 0.004,
}
NAME_IN_VERSION_1 = "spmv-bdfb2577ebdf9e8fd168a1d214182fb7.json"


@pytest.fixture(scope="module")
def gpu_with_clock():
    return ClockedEmulator()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr("sparsewave.runtime.tuning.tuner.cache_folder", lambda: tmp_path)
    return tmp_path / "tuning"


@dataclass(frozen=True)
class Padded(Schedule):
    """A product in two launches, of which the second repeats. With one, y is never written."""

    launches: int
    shown: dict
    is_hungry: bool = False
    block_size: int = 256

    def settings(self):
        return self.shown

    def registers(self, workload):
        return 300 if self.is_hungry else 8

    def plan(self, workload, structure):
        first = mappings.plan(workload.unfused, structure, "thread-per-row", self.block_size)
        plan = planner.completed(first, workload.unfused, structure)
        return plan._replace(steps=(*plan.steps, *plan.steps[1:] * 9)[: self.launches])

    def requests(self, workload, target):
        raise NotImplementedError


def set_schedules(monkeypatch, schedules):
    def offered(workload, structure):
        return [Candidate(workload, structure, schedule) for schedule in schedules]

    monkeypatch.setattr(tuner, "candidates_for", offered)


def only_the_default(workload, structure):
    default, *others = candidates_for(workload, structure)
    return [default, *(other for other in others if other.options)]


@pytest.fixture
def offer(monkeypatch, folder):
    """Makes the candidates, from the number of launches that each takes."""

    def offer(*counts, hungry=(), **settings):
        schedules = [Padded(n, {"launches": n, **settings}, n in hungry) for n in counts]
        set_schedules(monkeypatch, schedules)

    return offer


def harness_for(name, csr, device, *inputs):
    """Returns one that knows the default plan's result."""
    trace = trace_of(name, csr, inputs[0].shape[-1])
    output = np.zeros((csr.shape[0], *trace.results[0].row_shape), "f")
    *arrays, out = on(device, *inputs, output)
    matrix, workload = Matrix.upload(csr, device, default_source), trace.workloads[True]
    harness = Harness(matrix, workload, trace.operands(arrays, [out]), device)
    plan = planner.plan(workload, matrix.pattern.outline)
    harness.load(plan, is_default=True)(0)
    harness.check(harness.load(plan))
    return harness


def report(device, tune=True, csr=CSR):
    A = upload(csr, device)
    assert_product(sparse.spmv(A, X, tune=tune), csr, X)
    return A.explain()


def test_the_fastest_right_candidate_wins_and_is_remembered(offer, folder, gpu_with_clock):
    offer(5, 1, 3, 2, 4, hungry=[2])
    text = report(gpu_with_clock)
    assert (
        "3 measured and 2 dropped: launches=3 wins, 3000.00 us against the default's 5000" in text
    )
    assert "dropped launches=1: wrong result" in text
    assert "dropped launches=2: needs about 316 registers, and a lane has 256" in text
    assert "tuned earlier: 3000.00 us" in report(
        gpu_with_clock, csr=replace(CSR, values=-CSR.values)
    )

    assert "launches=2 wins" in report(gpu_with_clock, "exhaustive")
    assert "tuned earlier: 2000.00 us" in report(gpu_with_clock)
    assert "tuned, with" in report(gpu_with_clock, csr=matrix_with([3, 0, 9, 1], 20, "f32", seed=1))
    assert len(list(folder.iterdir())) == 2


def test_a_wrong_result_shows_even_if_the_matrix_holds_zeros(gpu_with_clock):
    harness = harness_for("spmv", replace(CSR, values=0 * CSR.values), gpu_with_clock, 0 * X)
    plan = Padded(2, {}).plan(workload_of("spmv", CSR), structure_on(gpu_with_clock, CSR))
    harness.check(harness.load(plan))
    with pytest.raises(WrongResultError):
        harness.check(harness.load(plan._replace(steps=plan.steps[1:])))


def test_a_spill_drops_a_candidate_unless_exhaustive(offer, gpu_with_clock, monkeypatch):
    offer(3, 2)
    monkeypatch.setattr(pruning, "spills", lambda *_: "spills")
    assert "dropped launches=2: spills" in report(gpu_with_clock)
    assert "launches=2 wins" in report(gpu_with_clock, "exhaustive")


def test_version_1_is_read_and_written_and_outlives_new_settings(offer, folder, gpu_with_clock):
    csr = type(CSR).from_arrays([0, 2, 3], [0, 19, 4], [1, 2, 3], (2, 20), "float32")
    offer(4, 2)
    report(gpu_with_clock, csr=csr)
    (path,) = folder.iterdir()
    assert (path.name, json.loads(path.read_text())) == (
        NAME_IN_VERSION_1,
        VERSION_1
        | {
            "settings": {"launches": 2, "flipped": "nothing"},
            "seconds": pytest.approx(0.002),
            "default_seconds": pytest.approx(0.004),
        },
    )
    path.write_text(json.dumps(VERSION_1 | {"added later": 1}))
    offer(4, 3, 2, newer="setting")
    text = report(gpu_with_clock, csr=csr)
    assert "tuned earlier" in text
    assert text.count("  kernel ") == 2


@pytest.mark.parametrize(
    "changes",
    [{"version": 2}, {"seconds": -1}, *({"settings": s} for s in ({"launches": 9}, {}, 3)), 0],
)
def test_a_record_that_is_of_no_use_is_measured_anew(offer, folder, gpu_with_clock, changes):
    offer(3, 2)
    report(gpu_with_clock)
    (path,) = folder.iterdir()
    path.write_text(json.dumps(VERSION_1 | changes) if changes else '{"vers')
    assert "launches=2 wins" in report(gpu_with_clock)
    assert records.Record.read(path).settings == {"launches": 2, "flipped": "nothing"}


@pytest.mark.parametrize("error", [MissingKernelError, OutOfMemoryError])
def test_a_search_that_was_cut_short_is_not_remembered(offer, gpu_with_clock, monkeypatch, error):
    offer(3, 2)
    with monkeypatch.context() as patch:
        patch.setattr(pruning, "spills", Mock(side_effect=error("not now")))
        assert "not remembered" in report(gpu_with_clock)
    assert "launches=2 wins" in report(gpu_with_clock)


def test_a_winner_whose_kernel_is_missing_gives_way_and_keeps_its_record(
    folder, gpu_with_clock, monkeypatch
):
    def lacking(source, request, program=KernelSource.program):
        if request.attributes["block_size"] == 128:
            raise MissingKernelError("in no pack")
        return program(source, request)

    set_schedules(
        monkeypatch, [Padded(n, {"size": size}, False, size) for n, size in ((4, 64), (2, 128))]
    )
    assert "size=128 wins" in report(gpu_with_clock)
    with monkeypatch.context() as patch:
        patch.setattr(KernelSource, "program", lacking)
        assert "the default wins" in report(gpu_with_clock)
    assert "tuned earlier: 2000.00 us" in report(gpu_with_clock)


def test_an_exhaustive_record_outlasts_an_ordinary_search(offer, gpu_with_clock, monkeypatch):
    offer(4, 3, 2, hungry=[2])
    report(gpu_with_clock, "exhaustive")
    with monkeypatch.context() as patch:  # As if the ordinary one had begun first.
        patch.setattr(Tuner, "_recall", lambda *_: None)
        assert "launches=3 wins" in report(gpu_with_clock)
    assert "tuned earlier: 2000.00 us" in report(gpu_with_clock)


def test_threads_take_turns(gpu_with_clock, monkeypatch):
    events = []

    def search(*_):
        events.append("begin")
        time.sleep(0.2)
        events.append("end")

    monkeypatch.setattr("sparsewave.runtime.tuning.tuner.search", search)
    question = "spmv", upload(CSR, gpu_with_clock)._matrix, workload_of("spmv", CSR), {}
    monkeypatch.setattr(tuner, "Harness", Mock())
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda _: Tuner(gpu_with_clock).search(*question), range(2)))
    assert events == ["begin", "end"] * 2


@pytest.mark.parametrize("place", [0, 17, 31])
def test_one_wrong_element_shows_in_any_window(gpu_with_clock, monkeypatch, place):
    monkeypatch.setattr("sparsewave.runtime.tuning.harness._WINDOW", 3)
    harness = harness_for("spmm", CSR, gpu_with_clock, np.ones((20, 8), "f"))
    with pytest.raises(WrongResultError, match="32 elements differ"):
        harness.check(lambda stream: None)
    right = harness.load(
        planner.plan(workload_of("spmm", CSR, 8), structure_on(gpu_with_clock, CSR))
    )
    [output] = harness._outputs.values()

    def spoiled(stream):
        right(stream)
        gpu_with_clock.write(output.address + 4 * place, np.float32([100]))

    with pytest.raises(WrongResultError, match="1 elements differ"):
        harness.check(spoiled)


@pytest.mark.parametrize("option", ["nontemporal-loads", "late-acquire"])
def test_a_flipped_option_that_won_is_picked_again(folder, gpu_with_clock, monkeypatch, option):
    load = Harness.load

    def slowed_unless_flipped(harness, plan, **options):
        enqueue = load(harness, plan, **options)
        calls = 1 if option in plan.steps[0].request.options else 2
        return lambda stream: [enqueue(stream) for _ in range(calls)]

    monkeypatch.setattr(tuner, "candidates_for", only_the_default)
    monkeypatch.setattr(Harness, "load", slowed_unless_flipped)
    assert f"3 measured and 0 dropped: flipped={option} wins" in report(gpu_with_clock)
    monkeypatch.setattr(tuner, "candidates_for", candidates_for)

    def options_in_use():
        A = upload(CSR, gpu_with_clock)
        assert_product(sparse.spmv(A, X, tune=True), CSR, X)
        assert "tuned earlier" in A.explain()
        [loaded] = A._matrix.history.plans.values()
        return list(loaded.plan.steps[0].request.options)

    assert options_in_use() == [option]
    (path,) = folder.iterdir()
    record = json.loads(path.read_text())
    del record["settings"]["flipped"]  # As the first release wrote them.
    path.write_text(json.dumps(record))
    assert options_in_use() == []


def test_an_upgraded_pack_lacks_the_flipped_options_and_its_winner_is_remembered(
    folder, gpu_with_clock, monkeypatch
):
    def lacking(source, request, program=KernelSource.program):
        if request.options:
            raise MissingKernelError("in no pack")
        return program(source, request)

    monkeypatch.setattr(tuner, "candidates_for", only_the_default)
    monkeypatch.setattr(KernelSource, "program", lacking)
    assert "dropped flipped=late-acquire: its kernel is in no pack" in report(gpu_with_clock)
    assert "tuned earlier" in report(gpu_with_clock)


def test_a_folder_that_cannot_be_written_costs_a_warning(offer, folder, gpu_with_clock):
    offer(3, 2)
    folder.write_text("")
    with pytest.warns(UserWarning, match="not remembered"):
        assert "launches=2 wins" in report(gpu_with_clock)


def test_an_empty_matrix_is_not_measured(folder, gpu_with_clock):
    assert "not tuned" in report(gpu_with_clock, csr=matrix_with([0, 0], 20, "float32"))


@pytest.mark.parametrize("operation", [Spmm, Sddmm, Attention])
def test_the_other_operations(operation, folder, gpu_with_clock, monkeypatch):
    monkeypatch.setattr(tuner, "candidates_for", lambda *given: candidates_for(*given)[:2])
    check(operation, CSR, dense(operation.shapes(CSR, 8)[0], "f"), gpu_with_clock, tune=True)
    assert len(list(folder.iterdir())) == 1


@pytest.mark.parametrize(
    "options, message",
    [
        ({"tune": True}, "emulator:gfx1101 has none"),
        ({"tune": "fully"}, "tune must be False, True or 'exhaustive'"),
        ({"tune": True, "mapping": "wave-per-row"}, "takes no mapping"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        sparse.spmv(upload(CSR, "emulator:gfx1101"), np.ones(20, "f"), **options)


def test_the_tool(offer, gpu_with_clock, monkeypatch, capsys):
    assert run.main([str(EXAMPLE), "--device", "emulator", "--tune"]) != 0
    assert "tuning compares times" in capsys.readouterr().err
    offer(3, 2, hungry=[2])
    monkeypatch.setattr(run, "open_device", lambda *_: gpu_with_clock)
    for flag, line in (("--tune", "- dropped launches=2"), ("--tune-exhaustive", "=2 wins")):
        assert run.main([str(EXAMPLE), flag]) == 0
        assert line in capsys.readouterr().out
