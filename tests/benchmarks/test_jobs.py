"""Whole jobs, on the emulator. Its clock, and CuPy, are stand-ins."""

import sys
import types
from functools import partial

import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg

from sparsewave import sparse
from sparsewave.benchmarks import main
from sparsewave.benchmarks.jobs import job, table
from sparsewave.benchmarks.jobs.job import Contender, Job
from sparsewave.runtime.devices.emulator import EmulatorDevice

SMALL = ["--device", "emulator", "--shrink", "20000", "--matrix", "stencil7"]


def rows(capsys):
    lines = capsys.readouterr().out.splitlines()
    return [line[2:-2].split(" | ") for line in lines if line.startswith("|")][2:]


def test_the_emulator_checks_first_results_and_times_none(capsys):
    assert main.main(["--jobs", "from-device,from-scipy", *SMALL]) == 0
    found = rows(capsys)
    assert [row[0].split()[1] for row in found] == [
        "spmv,",
        "spmm,",
        "sddmm,",
        "attention,",
        "spmv,",
    ]
    assert found[-1][1:] == ["stencil7", "-", "The bare copy", "-", "-"]


def test_a_wrong_result_fails_the_run(capsys, monkeypatch):
    monkeypatch.setattr(sparse, "spmv", partial(sparse.spmv, alpha=1.01))
    assert main.main(["--jobs", "from-scipy", *SMALL]) == 1
    assert "wrong result" in capsys.readouterr().err


def test_the_table_has_medians_ratios_and_their_means(capsys, monkeypatch):
    clock = [0.0]

    def taking(seconds):
        return Contender(lambda: clock.append(clock[-1] + seconds), lambda _: None)

    jobs = [Job("j", str(n), taking(0.001 * n), "p", taking(0.008)) for n in (1, 4)]
    monkeypatch.setattr(job, "time", types.SimpleNamespace(perf_counter=lambda: clock[-1]))
    monkeypatch.setattr(job, "Gpu", EmulatorDevice)
    monkeypatch.setattr(table, "_jobs_of", lambda *_: jobs)
    assert main.main(["--jobs", "cg", *SMALL]) == 0
    assert rows(capsys) == [
        ["j", "1", "1.000", "p", "8.000", "8.00"],
        ["j", "4", "4.000", "p", "8.000", "2.00"],
        ["j", "Geometric mean of 2", "2.000", "p", "8.000", "4.00"],
    ]


def test_the_solvers_jobs_converge_with_scipy_in_cupy_s_place(capsys, monkeypatch):
    stand_ins = {
        # SciPy asks whether an operand is a `cupy.ndarray`.
        "cupy": types.SimpleNamespace(
            ones=np.ones, asnumpy=np.asarray, ndarray=type("Array", (), {})
        ),
        "cupyx.scipy.sparse": scipy.sparse,
        "cupyx.scipy.sparse.linalg": scipy.sparse.linalg,
    }
    for name, module in stand_ins.items():
        monkeypatch.setitem(sys.modules, name, module)
    assert main.main(["--jobs", "cupy-cg,cg", *SMALL]) == 0
    del sys.modules["sparsewave.benchmarks.jobs.solvers"]
    assert [row[1][:11] for row in rows(capsys)] == ["Poisson, 6³", "Poisson, 6³", "Poisson, 3³"]


def test_a_job_whose_peer_is_absent_is_an_error_if_it_was_named(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setattr(table, "JOBS", {"cg": table.JOBS["cg"]})
    assert main.main(["--jobs", "cg", *SMALL]) == 1
    assert "the job cg needs cupy" in capsys.readouterr().err
    assert main.main([*SMALL, "--jobs"]) == 0
    assert "the job cg is left out: it needs cupy" in capsys.readouterr().err


@pytest.mark.parametrize("flags", [["--op", "spmv"], ["--tune"], ["--output", "folder"]])
def test_the_kernels_flags_are_refused(flags, capsys):
    assert main.main(["--jobs", "cg", *flags]) == 1
    assert "--jobs takes only" in capsys.readouterr().err
