"""The benchmark's peers and its own kernels, on the real libraries."""

import json

from sparsewave.benchmarks import main


def test_every_operation_is_right_on_both_sides(gpu, tmp_path):
    flags = f"--device {gpu} --matrix circuit,rmat20 --shrink 200 --width 32 --output {tmp_path}"
    assert main.main(flags.split()) == 0
    rows = json.loads((tmp_path / "results.json").read_text())["measurements"]
    assert len(rows) == 8
    assert all(row["speedup"] > 0 for row in rows)
