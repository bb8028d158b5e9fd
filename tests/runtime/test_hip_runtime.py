"""Which copy of the HIP runtime is opened. Each false copy reports its own number of GPUs."""

import os
import shutil
import subprocess
import sys

import pytest

pytest.importorskip("hip")
pytestmark = pytest.mark.skipif(shutil.which("cc") is None, reason="needs a C compiler")

GPUS = {"rocm": 1, "torch": 2, "other": 3}
PROGRAM = """
import ctypes, sys
from sparsewave.runtime.devices import DeviceError, open_device
for name in sys.argv[1:]:
    ctypes.CDLL(f"{name}/lib/libamdhip64.so")
try:
    open_device("hip:9")
except DeviceError as error:
    print(error)
"""


@pytest.mark.parametrize(
    "installed, loaded, message",
    [
        (["rocm"], [], "in sight is 1"),
        (["torch"], [], "in sight is 2"),
        (["rocm", "torch"], [], "in sight is 2"),
        (["rocm", "torch", "other"], ["other"], "in sight is 3"),
        (["rocm", "torch"], ["rocm", "torch"], "two HIP runtimes are loaded, {}/rocm/lib/"),
    ],
)
def test_one_runtime_is_used(tmp_path, installed, loaded, message):
    for name in GPUS:
        (tmp_path / name / "lib").mkdir(parents=True)
    (tmp_path / "torch/__init__.py").touch()
    for name in installed:
        source = f"int hipGetDeviceCount(int *count) {{ *count = {GPUS[name]}; return 0; }}"
        command = ["cc", "-shared", "-fPIC", "-o", f"{name}/lib/libamdhip64.so", "-x", "c", "-"]
        subprocess.run(command, input=source, text=True, cwd=tmp_path, check=True)
    search_path = os.pathsep.join([str(tmp_path), *sys.path])
    variables = os.environ | {"ROCM_PATH": str(tmp_path / "rocm"), "PYTHONPATH": search_path}
    command = [sys.executable, "-c", PROGRAM, *loaded]
    printed = subprocess.check_output(command, cwd=tmp_path, env=variables, text=True)
    assert message.format(tmp_path.resolve()) in printed
