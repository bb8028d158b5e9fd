"""The benchmark's jobs that need PyTorch."""

import pytest

pytest.importorskip("torch_geometric")

from sparsewave.benchmarks import main


def test_the_mean_on_a_new_graph_equals_pyg_s(capsys):
    assert main.main(["--jobs", "new-graph", "--device", "emulator", "--shrink", "5000"]) == 0
    assert "| 200 edges, 128 features | - | PyG's scatter |" in capsys.readouterr().out


def test_masked_attention_equals_the_dense_one(capsys):
    flags = ["--device", "emulator", "--shrink", "64", "--matrix", "documents"]
    assert main.main(["--jobs", "attention", *flags]) == 0
    assert "forward and backward | documents |" in capsys.readouterr().out


def test_a_pruned_layer_equals_the_dense_one(capsys):
    assert main.main(["--jobs", "pruned-layer", "--device", "emulator", "--shrink", "20000"]) == 0
    printed = capsys.readouterr().out
    for name in ("A pruned layer", "SparseLinear"):
        assert f"{name}, 20 times, at 512 tokens | 56², 30% kept | - | The dense product" in printed
