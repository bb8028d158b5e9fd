"""The manual's examples run, and its references are complete."""

import re
from pathlib import Path

import pytest

from sparsewave.compiler.dialect.operation import declarations
from sparsewave.compiler.pipelines import reference
from tests.support.run_lines import run_pipe

ROOT = Path(__file__).parents[2]
FENCE = re.compile(r"^```(mlir|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [*sorted(ROOT.glob("docs/**/*.md")), *ROOT.glob("README.md")]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```mlir" in page.read_text()], ids=lambda page: page.stem
)
def test_examples(page, tmp_path, monkeypatch):
    """An example sees the aliases of earlier ones. A command's input is the example above it."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    aliases = example = ""
    for language, text in FENCE.findall(page.read_text()):
        if language == "mlir":
            example = aliases + text
            Path("in.mlir").write_text(example)
            assert "module" in run_pipe("sparsewave-opt in.mlir")
            if all(line.startswith(("!", "#")) for line in text.splitlines()):
                aliases += text
            continue
        for line in text.replace("\\\n", " ").splitlines():
            if command := re.match(r"sparsewave-opt (\w+\.mlir)?", line):
                Path(command[1] or "in.mlir").write_text(example)
                run_pipe(line.partition(" #")[0])


def test_every_stable_operation_has_an_example():
    examples = "".join(text for page in PAGES for _, text in FENCE.findall(page.read_text()))
    stable = [name for name, declaration in declarations().items() if declaration.stable]
    assert [name for name in stable if f"{name} " not in examples] == []


def test_pass_reference_is_current():
    command = f"python -m {reference.__name__} > docs/reference/passes.md"
    assert (ROOT / "docs/reference/passes.md").read_text() == reference.markdown(), (
        f"run: {command}"
    )
