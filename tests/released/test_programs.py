"""Programs of the first release, with its bundle, its pack and its benchmark's results."""

import csv
import json
import shutil

import pytest

from sparsewave.benchmarks import main as bench
from tests.released.running import STORED, run_program, upgrade_pack


@pytest.fixture
def bundle(tmp_path):
    """A copy, since Bazel shows a test its files as links."""
    return shutil.copytree(STORED / "spmm.bundle", tmp_path / "b", copy_function=shutil.copyfile)


def test_the_public_names_work(tmp_path, bundle):
    run_program(tmp_path, "public_names.py", bundle)


def test_the_upgraded_pack_serves_its_calls_with_no_compiler(tmp_path, bundle):
    run_program(tmp_path, "packed.py", bundle, pack=upgrade_pack(tmp_path))


def test_the_pack_as_it_is_says_how_to_upgrade_it(tmp_path, bundle):
    errors = run_program(tmp_path, "packed.py", bundle, pack=STORED / "gfx1101.pack", status=1)
    assert f"is not in {STORED / 'gfx1101.pack'}" in errors
    assert "sparsewave-pack --upgrade OLD.pack -o kernels.pack" in errors


def test_the_benchmarks_results_open_whole(tmp_path):
    assert bench.main(["--from", str(STORED / "results.json"), "--output", str(tmp_path)]) == 0
    stored = json.loads((STORED / "results.json").read_text())["measurements"]
    with (tmp_path / "results.csv").open(newline="") as file:
        written = list(csv.DictReader(file))
    for row, measurement in zip(written, stored, strict=True):
        assert f"| {measurement['matrix']} " in (tmp_path / "results.md").read_text()
        for name, value in measurement.items():
            text = json.dumps(value) if isinstance(value, list | dict) else str(value)
            assert row[name] == ("" if value is None else text), name
