"""The example host programs on this machine's GPU, through our runner and through MLIR's."""

import shutil
from pathlib import Path

import pytest

from sparsewave.runtime.devices import open_device

try:
    from tests.support.host_programs import EXAMPLES, lowered, printed_rows, promised_rows
    from tests.support.run_lines import run_command
except ModuleNotFoundError as missing:
    if missing.name != "mlir":
        raise
    pytest.skip("host programs need MLIR", allow_module_level=True)

PIPELINES = {"hip": "sparsewave-to-amdgpu-pipeline", "cuda": "sparsewave-to-nvptx-pipeline"}
MLIR_LIBRARIES = ("rocm_runtime", "runner_utils", "c_runner_utils")

pytestmark = pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)


def check(example, gpu, command):
    device = open_device(gpu)
    text = lowered(example.read_text(), f"chip={device.target.chip.name}", PIPELINES[device.kind])
    status, output, errors = run_command([*command, "--entry-point-result=void"], text.encode())
    assert status == 0, errors.decode()
    assert printed_rows(output.decode()) == promised_rows(example)


def test_sparsewave_exec(example, gpu):
    check(example, gpu, ["sparsewave-exec", "--device", gpu])


def test_mlir_runner(example, gpu):
    runner = shutil.which("mlir-runner")
    if runner is None or not Path("/dev/kfd").exists():
        pytest.skip("needs mlir-runner on the PATH, and /dev/kfd")
    folder = Path(runner).resolve().parent.parent / "lib"
    libraries = [folder / f"libmlir_{name}.so" for name in MLIR_LIBRARIES]
    if not all(library.exists() for library in libraries):
        pytest.skip(f"MLIR's ROCm runtime is not in {folder}")
    check(example, gpu, [runner, *(f"--shared-libs={library}" for library in libraries)])
