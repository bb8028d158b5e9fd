"""The benchmark's job on a new graph."""

import pytest

pytest.importorskip("torch_geometric")

from sparsewave.benchmarks import main


def test_the_mean_on_a_new_graph_equals_pyg_s(capsys):
    assert main.main(["--jobs", "new-graph", "--device", "emulator", "--shrink", "5000"]) == 0
    assert "| 200 edges, 128 features | - | PyG's scatter |" in capsys.readouterr().out
