"""`sparsewave-bench`, on an emulator with a false clock."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import pytest

from sparsewave.benchmarks import main, measuring, once, suite, tables
from sparsewave.benchmarks.case import Case
from sparsewave.benchmarks.results import Measurement, Results
from sparsewave.runtime.tuning import tuner
from tests.support.clocked import SECONDS_A_LAUNCH
from tests.support.stand_in import sparse_library

EXAMPLES = Path(__file__).parents[2] / "examples"
SMALL = f"--shrink 20000 --no-torch --matrices {EXAMPLES} --matrix pruned,divisors --output out"
ROW = Measurement("spmm", 8, "float32", "csr", "auto", "a", "real", 9, 9, 20, 200, 1e-6, 1.0)


@pytest.fixture
def tool(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("BUILD_WORKING_DIRECTORY", raising=False)
    monkeypatch.delenv(suite.FOLDER_VARIABLE, raising=False)
    return lambda flags: (main.main(flags.split()), *capsys.readouterr())


@pytest.fixture
def library(monkeypatch):
    library = sparse_library.install(monkeypatch)
    monkeypatch.setattr(main, "open_device", lambda *_: library.device)
    monkeypatch.setattr(main, "_plot", lambda *_: None)
    monkeypatch.setattr(measuring, "_driver_version", lambda _: "false")
    return library


def results_of(*rows):
    return Results("Card", "sm_90", "cuSPARSE", {}, 1e12, "command", len(rows), list(rows))


def timed(speedup, **changes):
    return replace(ROW, seconds=4e-6, peer_seconds=4e-6 * speedup, **changes)


def cells(text, first):
    (line,) = (line for line in text.splitlines() if line.startswith(f"| {first} "))
    return [cell.strip() for cell in line.split("|")[2:-1]]


def test_a_matrix_used_once(tool, library, monkeypatch):
    monkeypatch.setattr(once, "_TURNS", 1)
    library.idle = {("SpMM", algorithm) for algorithm in (0, 4, 12)}
    status, output, _ = tool(
        f"{SMALL.replace(',divisors', '')} --op spmm --width 8 --mapping no-plan"
    )
    (row,) = Results.read(Path("out/results.json")).measurements
    assert (status, row.peer_algorithm) == (0, "CSR_ALG2, preprocessed")
    assert 0 < row.pooled_speedup < row.speedup
    assert "With a free buffer" in output
    assert not library.descriptors


def test_the_tuned_column(tool, library, monkeypatch):
    offered = tuner.candidates_for
    monkeypatch.setattr(tuner, "candidates_for", lambda *given: offered(*given)[:2])
    status, output, _ = tool(f"{SMALL.replace(',divisors', '')} --op spmv --tune")
    (row,) = Results.read(Path("out/results.json")).measurements
    assert (status, row.tuning_gain) == (0, pytest.approx(1))
    assert row.tuned_settings
    assert "Tuned, us" in output
    assert "geometric mean of 1: 3.00" in tables.markdown(
        results_of(timed(1, tuned_seconds=4e-6 / 3))
    )


def test_what_pipelines_and_bundles_compile_is_timed_too(tool, library):
    assert tool(f"{SMALL} --op spmv,spmm --width 4 --mapping pipeline,bundle")[0] == 0
    rows = json.loads(Path("out/results.json").read_text())["measurements"]
    assert {(row["operation"], row["mapping"]) for row in rows if row["p95_seconds"]} == {
        (operation, way) for operation in ("spmv", "spmm") for way in ("pipeline", "bundle")
    }
    assert all(len(row["kernels"]) == 1 for row in rows if row["mapping"] == "bundle")


def test_a_run_and_its_files(tool, library):
    status, output, _ = tool(f"{SMALL} --op spmv,spmm --width 4 --mapping thread-per-row,auto")
    assert status == 0
    assert Path("out/results.md").read_text() == output

    saved = json.loads(Path("out/results.json").read_text())
    rows = saved["measurements"]
    assert (saved["card"], saved["versions"]["cuSPARSE"]) == ("emulated gfx1101", "1.2.3")
    assert saved["planned"] == len(rows) == 6
    assert [(row["operation"], row["width"]) for row in rows[3:5]] == [("spmv", None), ("spmm", 4)]
    launches = len(rows[0]["kernels"])
    assert rows[0]["p95_seconds"] == pytest.approx(launches * SECONDS_A_LAUNCH)
    assert cells(output, "spmv, float32, thread-per-row")[:3] == [f"{4 / launches:.2f}"] * 3
    assert rows[0]["kernels"][0]["registers"] > 0
    assert 0 <= rows[0]["extra_bytes"] <= 4 * rows[0]["rows"]
    table = list(csv.DictReader(Path("out/results.csv").read_text().splitlines()))
    assert [float(row["speedup"]) for row in table] == [row["speedup"] for row in rows]
    assert json.loads(table[0]["kernels"]) == rows[0]["kernels"]

    assert tool("--from out/results.json")[:2] == (0, output)


def test_a_wrong_result_is_not_timed_and_fails_the_run(tool, library, monkeypatch):
    time_plan = Case.time_plan

    def spoiled(case, plan):
        is_spoiled = case.problem.matrix.name == "pruned"
        return time_plan(case, plan._replace(steps=()) if is_spoiled else plan)

    monkeypatch.setattr(Case, "time_plan", spoiled)
    status, output, errors = tool(f"{SMALL} --op spmv --mapping thread-per-row")
    assert status == 1
    assert "1 of 2 cases failed" in errors
    assert "FAILED" in cells(output, "pruned")
    synthetic, real, both, _ = cells(output, "spmv, float32, thread-per-row")
    assert (synthetic, both) == ("-", f"{real} (only 1 of 2)")


def test_an_interrupted_run_keeps_what_it_measured(tool, library, monkeypatch):
    time_peer = Case.time_peer

    def interrupted(case):
        if case.problem.matrix.name == "divisors":
            raise KeyboardInterrupt
        return time_peer(case)

    monkeypatch.setattr(Case, "time_peer", interrupted)
    assert tool(f"{SMALL} --op spmv --mapping thread-per-row")[0] == 130
    assert "Unfinished: 1 of 2 cases" in Path("out/results.md").read_text()


def test_means_are_geometric_by_group_and_over_widths():
    rows = timed(0.5, matrix="slow"), timed(8), timed(16, group="synthetic"), timed(4, width=32)
    text = tables.markdown(results_of(*rows))
    assert cells(text, "spmm at width 8, float32") == ["16.00", "2.00", "4.00", "0.50 (slow)"]
    assert cells(text, "spmm, float32, all widths") == ["16.00", "2.52", "4.00", "0.50 (slow)"]
    assert "torch" not in text
    assert "torch.sparse" in tables.markdown(results_of(timed(1, torch_seconds=1e-5)))


def test_breaking_even():
    setup = {"planning_seconds": 3e-4, "upload_seconds": 2.01e-4, "peer_setup_seconds": 1e-4}
    assert timed(2, **setup).calls_to_break_even == 101
    assert timed(0.9, **setup).calls_to_break_even is None
    assert timed(2, peer_setup_seconds=1.0).calls_to_break_even == 0


def test_plots_from_saved_results(tool):
    pytest.importorskip("matplotlib")
    Path("saved.json").write_text(results_of(timed(2), replace(ROW, matrix="$b_$")).to_json())
    assert tool("--from saved.json --output out")[0] == 0
    for name in ("speedup", "limit"):
        assert Path(f"out/{name}.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "flags, message",
    [
        ("--device emulator", "needs a GPU, and emulator:gfx1101 says nothing about speed"),
        ("--op spmv,gemm", "'gemm' is not one of spmv, spmm, sddmm, attention"),
        ("--format ell", "'ell' is not one of csr"),
        ("--op sddmm --mapping wave-per-row", "no operation has the mapping 'wave-per-row'"),
        ("--op spmv --width 8", "takes no --width"),
        ("--width 8,", "expected a positive integer"),
        ("--dtype int8", "int8"),
        ("--matrix cora", "no matrix matches 'cora'"),
        ("--matrices nowhere", "nowhere: No such file"),
        ("--shrink 99999999", "at most 20000"),
        ("--from saved.json --op spmv", "takes no filter"),
    ],
)
def test_bad_flags(tool, flags, message):
    status, output, errors = tool(flags)
    assert status != 0
    assert not output
    assert message in errors


@pytest.mark.parametrize(
    "old, new, message",
    [
        ('"version": 1', '"version": 2', "has version 2"),
        ('"measurements"', '"rows"', "it lacks 'measurements'"),
        ('"nnz": 20', '"nnz": "many"', "nnz cannot be 'many'"),
        ('"seconds": 4e-06', '"seconds": -1.0', "seconds cannot be -1.0"),
        ("{", "", "is not a result of sparsewave-bench"),
    ],
)
def test_bad_saved_results(tool, old, new, message):
    Path("saved.json").write_text(results_of(timed(2)).to_json().replace(old, new))
    status, _, errors = tool("--from saved.json")
    assert status == 1
    assert message in errors


@pytest.mark.parametrize("name", ["=1+1", "+a", "-a", "@a", "\t=a", "\r=a"])
def test_a_name_is_never_a_formula_in_the_csv(name):
    results = results_of(replace(ROW, matrix=name, device_bytes=150))
    (row,) = csv.DictReader(results.to_csv().splitlines())
    assert (row["matrix"], row["extra_bytes"]) == ("'" + name.replace("\r", " "), "-50")
    assert json.loads(results.to_json())["measurements"][0]["matrix"] == name
