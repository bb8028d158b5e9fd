"""The tuner, on an emulator whose clock counts launches."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

from sparsewave import sparse
from sparsewave.runtime import planning
from sparsewave.runtime.checking import WrongResultError
from sparsewave.runtime.devices.device import OutOfMemoryError
from sparsewave.runtime.kernels.source import KernelSource, MissingKernelError
from sparsewave.runtime.planning.candidates import Candidate
from sparsewave.runtime.tuning import pruning, records, tasks
from sparsewave.runtime.tuning.rig import Rig
from sparsewave.runtime.tuning.tuner import Tuner
from sparsewave.sparse.compilation import default_source
from sparsewave.tools import run
from tests.support.product_cases import Attention, Sddmm, Spmm, check, dense
from tests.support.spmv_cases import assert_product, matrix_with, upload, vector
from tests.support.stand_in.sparse_library import ClockedEmulator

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


@pytest.fixture
def offer(monkeypatch, folder):
    """Makes SpMV's candidates. A product takes two launches: with one, y is never written."""

    def offer(*counts, hungry=(), **settings):
        def candidates(csr, target):
            plan = planning.plan_spmv(csr, target, "thread-per-row")
            for count in counts:
                padded = replace(plan, steps=(*plan.steps, *plan.steps[1:] * 9)[:count])
                registers = 300 if count in hungry else 8
                yield Candidate(
                    {"launches": count, **settings}, registers, 256, partial(replace, padded)
                )

        monkeypatch.setattr(planning.spmv, "candidates", candidates)

    return offer


def report(device, tune=True, csr=CSR):
    A = upload(csr, device)
    assert_product(sparse.spmv(A, X, tune=tune), csr, X)
    return A.explain()


def test_the_fastest_right_candidate_wins_and_is_remembered(offer, folder, gpu_with_clock):
    offer(5, 1, 3, 2, 4, 4, hungry=[2])
    text = report(gpu_with_clock)
    assert (
        "3 measured and 2 dropped: launches=3 wins, 3000.00 us against the default's 5000" in text
    )
    assert "dropped launches=1: wrong result" in text
    assert "dropped launches=2: needs about 316 registers, and a lane has 256" in text
    assert "tuned earlier: 3000.00 us" in report(gpu_with_clock, csr=CSR.with_values(-CSR.values))

    assert "launches=2 wins" in report(gpu_with_clock, "exhaustive")
    assert "tuned earlier: 2000.00 us" in report(gpu_with_clock)
    assert "tuned, with" in report(gpu_with_clock, csr=matrix_with([3, 0, 9, 1], 20, "f32", seed=1))
    assert len(list(folder.iterdir())) == 2


def test_a_wrong_result_shows_even_if_the_matrix_holds_zeros(gpu_with_clock):
    plan = planning.plan_spmv(CSR, gpu_with_clock.target, "thread-per-row")
    zeros = replace(plan, steps=plan.steps[1:])
    rig = Rig(tasks.spmv(), CSR.with_values(0 * CSR.values), gpu_with_clock, default_source())
    with pytest.raises(WrongResultError):
        rig.check(rig.load(zeros))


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
        VERSION_1 | {"seconds": pytest.approx(0.002), "default_seconds": pytest.approx(0.004)},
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
    assert records.Record.read(path).settings == {"launches": 2}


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
    def candidates(csr, target):
        for size, extra in ((64, 2), (128, 0)):
            plan = planning.plan_spmv(csr, target, "thread-per-row", size)
            padded = replace(plan, steps=(*plan.steps, *plan.steps[1:] * extra))
            yield Candidate({"size": size}, 8, size, partial(replace, padded))

    def lacking(source, request, program=KernelSource.program):
        if 128 in request.options.values():
            raise MissingKernelError("in no pack")
        return program(source, request)

    monkeypatch.setattr(planning.spmv, "candidates", candidates)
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
    tuner = Tuner(gpu_with_clock, default_source())
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(tuner.search, [tasks.spmv()] * 2, [CSR] * 2))
    assert events == ["begin", "end"] * 2


def test_a_row_wider_than_the_checkers_window(gpu_with_clock, monkeypatch):
    monkeypatch.setattr("sparsewave.runtime.checking._WINDOW_BYTES", 16)
    rig = Rig(tasks.spmm(8), CSR, gpu_with_clock, default_source())
    rig.check(rig.load(planning.plan_spmm(CSR, gpu_with_clock.target, 8)))
    with pytest.raises(WrongResultError):
        rig.check(lambda stream: None)


def test_a_folder_that_cannot_be_written_costs_a_warning(offer, folder, gpu_with_clock):
    offer(3, 2)
    folder.write_text("")
    with pytest.warns(UserWarning, match="not remembered"):
        assert "launches=2 wins" in report(gpu_with_clock)


def test_an_empty_matrix_is_not_measured(folder, gpu_with_clock):
    assert "not tuned" in report(gpu_with_clock, csr=matrix_with([0, 0], 20, "float32"))


@pytest.mark.parametrize("operation", [Spmm, Sddmm, Attention])
def test_the_other_operations(operation, folder, gpu_with_clock, monkeypatch):
    offered = tasks.Task.candidates
    monkeypatch.setattr(tasks.Task, "candidates", lambda *given: offered(*given)[:2])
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
