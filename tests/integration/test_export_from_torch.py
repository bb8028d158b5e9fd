"""`sparsewave.torch_export`, and its example, which compares its result with PyTorch's."""

import subprocess
import sys
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("torch_mlir")

from sparsewave.sparse import SparseWaveError
from sparsewave.torch_export import import_torch_program, render_generic_torch_mlir

EXAMPLE = Path(__file__).parents[2] / "examples/torch_to_bundle.py"


def test_the_example(tmp_path):
    printed = subprocess.check_output([sys.executable, EXAMPLE, tmp_path / "bundle"], text=True)
    assert "matches PyTorch" in printed


def test_the_function_takes_the_given_name():
    program = torch.export.export(torch.nn.ReLU(), (torch.ones(2),))
    text = render_generic_torch_mlir(import_torch_program(program, function_name="layer"))
    assert 'sym_name = "layer"' in text
    assert '"torch.aten.relu"(' in text
    with pytest.raises(SparseWaveError, match="torch.export.export returns, not a ReLU"):
        import_torch_program(torch.nn.ReLU())


def test_what_is_missing_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch_mlir", None)
    with pytest.raises(SparseWaveError, match="its extra torch-mlir"):
        import_torch_program(None)
    with pytest.raises(SparseWaveError, match="import_torch_program returns, not a str"):
        render_generic_torch_mlir("module {}")
