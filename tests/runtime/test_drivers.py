"""The HIP and CUDA devices, through the real bindings, against drivers that the emulator backs."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.skipif(shutil.which("cc") is None, reason="the stand-in drivers need a C compiler")
def test_both_devices_pass_their_cases_on_stand_in_drivers(tmp_path):
    pytest.importorskip("hip")
    pytest.importorskip("cuda.bindings")
    # A library cannot be unloaded, so the false ones get a process of their own.
    cases = ROOT / "tests/support/stand_in/cases.py"
    options = ["-q", "--noconftest", "-p", "no:cacheprovider", f"--basetemp={tmp_path}"]
    search_path = os.pathsep.join([str(ROOT), *sys.path])
    finished = subprocess.run(
        [sys.executable, "-m", "pytest", "-c", os.devnull, f"--rootdir={ROOT}", *options, cases],
        env=os.environ | {"PYTHONPATH": search_path},
        capture_output=True,
        text=True,
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr
