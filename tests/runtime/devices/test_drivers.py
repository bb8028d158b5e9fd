"""The HIP and CUDA devices, through the real bindings, against drivers that the emulator backs."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
FILES = [
    "tests/gpu/test_graphs.py",
    "tests/runtime/devices/on_stand_in_drivers.py",
    "tests/runtime/devices/test_device.py",
    "tests/runtime/test_device_arrays.py",
]


@pytest.mark.skipif(shutil.which("cc") is None, reason="the stand-in drivers need a C compiler")
def test_both_devices_pass_their_cases_on_stand_in_drivers(tmp_path):
    pytest.importorskip("hip")
    pytest.importorskip("cuda.bindings")
    # A library cannot be unloaded, so the false ones get a process of their own.
    options = ["-q", "--noconftest", "-p", "no:cacheprovider", f"--basetemp={tmp_path}"]
    options += ["-p", "tests.support.stand_in.fixtures", *(ROOT / file for file in FILES)]
    search_path = os.pathsep.join([str(ROOT), *sys.path])
    finished = subprocess.run(
        [sys.executable, "-m", "pytest", "-c", os.devnull, f"--rootdir={ROOT}", *options],
        env=os.environ | {"PYTHONPATH": search_path},
        capture_output=True,
        text=True,
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr
