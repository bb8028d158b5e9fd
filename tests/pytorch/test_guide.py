"""The examples in PyTorch's guide run."""

import pytest

from tests.support.guides import follow

pytest.importorskip("torch")


def test_the_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert follow("docs/guides/pytorch.md") >= 2
