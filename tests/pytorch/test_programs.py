"""The examples, the manual's code and the training benchmark."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from sparsewave.benchmarks import training

ROOT = Path(__file__).parents[2]


def output_of(example, capsys, *argv):
    runpy.run_path(str(ROOT / "examples" / example))["main"](list(argv))
    return capsys.readouterr().out


def test_the_networks_loss_follows_that_of_torch_sparse(capsys):
    table = output_of("graph_network.py", capsys, "--nodes", "40", "--epochs", "10")
    _, ours, theirs = np.loadtxt(table.splitlines(), skiprows=1).T
    np.testing.assert_allclose(ours, theirs, rtol=1e-4)
    assert ours[-1] < ours[0] / 2


def test_the_network_learns_from_sampled_batches(capsys):
    pytest.importorskip("torch_geometric")
    table = output_of("sampled_training.py", capsys, "--nodes", "60", "--epochs", "4")
    _, losses = np.loadtxt(table.splitlines(), skiprows=1).T
    assert losses[-1] < losses[0] / 2


def test_window_attention_equals_dense_attention(capsys):
    lines = output_of("window_attention.py", capsys, "--tokens", "12", "--window", "4").splitlines()
    assert "with 42 entries" in lines[0]
    assert float(lines[-1].split()[-1]) < 1e-4


def test_the_layers_benchmarks_contenders_agree(capsys):
    layers = pytest.importorskip("sparsewave.benchmarks.layers")
    assert layers.main(["--shrink", "20000", "--width", "16", "--layer", "SAGEConv"]) == 0
    assert len(re.findall(r"^\| SAGEConv", capsys.readouterr().out, re.MULTILINE)) == 10


def test_the_manuals_examples():
    pytest.importorskip("torch_geometric")
    page, names = (ROOT / "docs/reference/pytorch.md").read_text(), {}
    for code in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        if "ShardedGraph" not in code:
            exec(code, names)
    assert names["weights"].grad.shape == (4,)


def test_the_benchmarks_contenders_agree(capsys):
    assert training.main(["--shrink", "20000", "--width", "32"]) == 0
    assert len(re.findall(r"^\| (SpMM|Attention) \|", capsys.readouterr().out, re.MULTILINE)) == 5


def test_the_benchmark_refuses_a_wrong_result(monkeypatch, capsys):
    right = training.sw.spmm
    monkeypatch.setattr(training.sw, "spmm", lambda *a, **k: 1.01 * right(*a, **k))
    assert training.main(["--shrink", "20000", "--width", "32"]) == 1
    assert "from the first" in capsys.readouterr().err
