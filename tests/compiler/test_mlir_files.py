"""Runs every `.mlir` test under tests/. In a `RUN:` line, %s is the file, %S its folder and %t a
temporary path."""

import re
import shlex
from pathlib import Path

import pytest

from sparsewave.compiler.dialect.syntax import parse, print_module
from sparsewave.compiler.ir.context import new_context
from tests.support.run_lines import missing_features, run_lines, run_pipe

TESTS = Path(__file__).parent.parent
FILES = [path for path in sorted(TESTS.rglob("*.mlir")) if run_lines(path)]


def valid_parts(path):
    if all(line.split()[0] == "not" for line in run_lines(path)):
        return []
    parts = re.split(r"^// -----$", path.read_text(), flags=re.MULTILINE)
    return [part for part in parts if "expected-error" not in part]


def each_of(paths):
    names = [str(path.relative_to(TESTS)) for path in paths]
    return pytest.mark.parametrize("path", paths, ids=names, indirect=True)


@pytest.fixture
def path(request):
    if missing := missing_features(request.param):
        pytest.skip(f"requires {', '.join(missing)}")
    return request.param


@each_of(FILES)
def test_run_lines(path, tmp_path):
    places = {"%s": path, "%S": path.parent, "%t": tmp_path / "output"}
    for line in run_lines(path):
        run_pipe(re.sub("%[sSt]", lambda found: shlex.quote(str(places[found[0]])), line))


@each_of([path for path in FILES if valid_parts(path)])
def test_printing_gives_the_same_module_again(path):
    for part in valid_parts(path):
        with new_context():
            module = parse(part, path.name, allow_unregistered=True)
            custom, generic = print_module(module), print_module(module, generic=True)
            for printed in (custom, generic):
                assert print_module(parse(printed, allow_unregistered=True)) == custom
