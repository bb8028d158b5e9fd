"""The example that starts from a torch.nn.Module. It compares its result with PyTorch's."""

import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples/torch_to_bundle.py"


@pytest.mark.skipif(not importlib.util.find_spec("torch_mlir"), reason="needs torch-mlir")
def test_the_example(tmp_path):
    printed = subprocess.check_output([sys.executable, EXAMPLE, tmp_path / "bundle"], text=True)
    assert "matches PyTorch" in printed
