"""The two halves of a run leave out no case."""

import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

SUITE = """
import os, pytest

@pytest.mark.parametrize("path", ["a/b.py::c", *"defgh"])
def test_sweep(path): pass

@pytest.mark.skipif(os.environ["HALF"] == "first", reason="another toolchain")
@pytest.mark.parametrize("n", range(4))
def test_second_only(n): pass

class TestClass:
    @pytest.mark.parametrize("n", range(2))
    def test_pair(self, n): pass

def test_single(): pass
"""


def passed(folder, half, flag):
    report = folder / half / "test.xml"
    command = [sys.executable, "-m", "pytest", "-p", "tests.conftest", f"--junitxml={report}", flag]
    path = os.pathsep.join([str(Path(__file__).parents[1]), os.environ["PYTHONPATH"]])
    subprocess.run(
        command, cwd=folder, env=os.environ | {"HALF": half, "PYTHONPATH": path}, check=True
    )
    return {
        case.get("name") for case in ElementTree.parse(report).iter("testcase") if not len(case)
    }


def test_every_case_passes_once_and_a_single_one_twice(tmp_path):
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner/test_suite.py").write_text(SUITE)
    first = passed(tmp_path, "first", "--first-half")
    second = passed(tmp_path, "second", "--second-half=first")
    assert len(first) == 3 + 1 + 1
    assert len(first | second) == 6 + 4 + 2 + 1
    assert first & second == {"test_single"}


def test_the_runtimes_cases_pass_once_each(tmp_path):
    (tmp_path / "tests/runtime").mkdir(parents=True)
    (tmp_path / "tests/runtime/test_suite.py").write_text(SUITE)
    first = passed(tmp_path, "first", "--first-half")
    second = passed(tmp_path, "second", "--second-half=first")
    assert first
    assert len(first | second) == len(first) + len(second) == 6 + 4 + 2 + 1
