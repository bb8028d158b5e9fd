"""The example host programs, from their source to what they print."""

import re
import subprocess
import sys

import pytest

from tests.support.host_programs import EXAMPLES, execute, lowered, printed_rows, promised_rows

BY_NAME = {path.stem: path for path in EXAMPLES}
SPMV_MAPPINGS = [
    "thread-per-row",
    "wave-per-row",
    "block-per-row",
    "thread-per-position",
    "wave-per-position",
]
CASES = [
    *((name, "chip=gfx1101") for name in BY_NAME if name != "linalg_spmv"),
    *(
        ("linalg_spmv", f"chip={chip} spmv-mapping={mapping}")
        for chip in ("gfx1101", "gfx942")
        for mapping in SPMV_MAPPINGS
    ),
    ("softmax", "chip=gfx942"),
    ("linalg_spmm", "chip=gfx942 spmm-mapping=wave-per-row-tile"),
    ("linalg_spmm", "chip=gfx942 spmm-mapping=thread-per-position"),
]


def check(capfd, folder, name, options, text=None):
    program = lowered(text or BY_NAME[name].read_text(), options)
    assert "gpu.launch_func" in program
    status, output, errors = execute(capfd, folder, program)
    assert (status, errors) == (0, "")
    assert printed_rows(output) == promised_rows(BY_NAME[name])


@pytest.mark.parametrize("name, options", CASES)
def test_example_prints_what_it_promises(capfd, tmp_path, name, options):
    check(capfd, tmp_path, name, options)


@pytest.mark.parametrize(
    "options",
    [
        "index-bitwidth=32",
        "wavefront-size=64 spmv-mapping=wave-per-row opt-level=0",
        "binary-format=fatbin sink-launch-index-computations=true",
    ],
)
def test_back_end_options_keep_the_result(capfd, tmp_path, options):
    check(capfd, tmp_path, "linalg_spmv", f"chip=gfx1101 {options}")


def test_kernels_may_take_bare_pointers(capfd, tmp_path):
    options = "kernel-bare-ptr-calling-convention=true prepare-gpu-bare-ptr-abi=true"
    check(capfd, tmp_path, "linalg_spmm", f"chip=gfx1101 {options}")


def test_the_older_spelling_of_bufferization_runs_too(capfd, tmp_path):
    text = BY_NAME["linalg_spmv"].read_text()
    text, buffers = re.subn(r"to_buffer (.*) : tensor\S* to ", r"to_memref \1 : ", text)
    text, tensors = re.subn(r"(to_tensor .*) to tensor\S*", r"\1", text)
    assert (buffers, tensors) == (2, 3)
    check(capfd, tmp_path, "linalg_spmv", "chip=gfx1101", text)


def test_the_tools_work_in_a_pipe_with_mlir_runners_flags():
    example, tool = BY_NAME["linalg_spmv"], f"{sys.executable} -m sparsewave.tools"
    line = (
        f"{tool}.opt --pass-pipeline='builtin.module(sparsewave-to-amdgpu-pipeline{{chip=gfx942}})'"
        f" | {tool}.exec -e main -entry-point-result=void -O2 --device emulator"
        " --shared-libs=/absent/libmlir_rocm_runtime.so --shared-libs libmlir_runner_utils.so.21"
    )
    done = subprocess.run(
        line, shell=True, input=example.read_text(), capture_output=True, text=True, check=False
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert printed_rows(done.stdout) == promised_rows(example)
