"""Every example in the README and the guides runs. tests/pytorch follows PyTorch's guide."""

import pytest

from tests.support.guides import ROOT, follow

GUIDES = sorted(f"docs/guides/{page.name}" for page in ROOT.glob("docs/guides/*.md"))


@pytest.mark.parametrize("page", ["README.md", *(p for p in GUIDES if "pytorch" not in p)])
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert follow(page) >= 2
