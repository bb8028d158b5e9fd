"""`sparsewave-run --op`."""

import json

import numpy as np
import pytest
from scipy.io import mmwrite
from scipy.sparse import coo_array

from sparsewave.tools import run

A = np.array([[1.0, 0, 2, 0], [0, 0, 0, 0], [3, 4, 0, -5]])
WIDTH = 4
LEFT, RIGHT, VALUE = (np.random.default_rng(n).normal(size=(n, WIDTH)) for n in (3, 4, 4))
WEIGHTS = np.exp(LEFT @ RIGHT.T / 2) * (A != 0)


@pytest.fixture
def tool(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("BUILD_WORKING_DIRECTORY", raising=False)
    mmwrite("a.mtx", coo_array(A))
    for name, array in {"left": LEFT, "right": RIGHT, "value": VALUE[::-1]}.items():
        np.save(name, array)

    def tool(flags):
        return run.main(["a.mtx", "--device=emulator", *flags.split()]), *capsys.readouterr()

    return tool


@pytest.mark.parametrize(
    "operation, inputs, expected",
    [
        ("spmm", "right", A @ RIGHT),
        ("spmm --mapping wave-per-row-tile --block-size 64", "right", A @ RIGHT),
        ("sddmm", "left right", (A * (LEFT @ RIGHT.T))[A != 0]),
        (
            "attention",
            "left right value",
            WEIGHTS @ VALUE[::-1] / WEIGHTS.sum(axis=1, keepdims=True).clip(1e-30),
        ),
    ],
)
def test_files_in_and_out(tool, operation, inputs, expected):
    files = "".join(f" --input {name}.npy" for name in inputs.split())
    status, output, errors = tool(f"--op {operation} --width {WIDTH} --output out.npy{files}")
    assert (status, errors) == (0, "")
    assert f"operation {operation.split()[0]} at width {WIDTH}" in output
    np.testing.assert_allclose(np.load("out.npy"), expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("operation, width", [("spmv", None), ("spmm", 64)])
def test_json_names_the_operation_and_its_default_width(tool, operation, width):
    report = json.loads(tool(f"--op {operation} --json")[1])
    assert (report["operation"], report["width"], report["correct"]) == (operation, width, True)


@pytest.mark.parametrize("size", ["0 3", "3 0", "3 3"])
@pytest.mark.parametrize("operation", ["spmm", "sddmm", "attention"])
def test_a_matrix_without_entries(tool, tmp_path, operation, size):
    (tmp_path / "a.mtx").write_text(f"%%MatrixMarket matrix coordinate real general\n{size} 0\n")
    status, output, _ = tool(f"--op {operation} --width {WIDTH}")
    assert status == 0
    assert "result    correct" in output


@pytest.mark.parametrize(
    "flags, message",
    [
        ("--width 8", "spmv has vectors and takes no --width"),
        ("--op spmm --width 0", "expected a positive integer"),
        ("--op spgemm", "invalid choice"),
        ("--op spmm --width 99999999999999999999", "too wide"),
        ("--op spmm --mapping wave-per-row", "spmm has no mapping 'wave-per-row'"),
        ("--op sddmm --block-size 64", "sddmm takes no --block-size"),
        ("--op sddmm --input left.npy", "one --input for each of lhs, rhs, not 1"),
        ("--op spmm --width 9 --input right.npy", "(4, 4), but this matrix needs b of (4, 9)"),
    ],
)
def test_flags_that_do_not_fit(tool, flags, message):
    status, output, errors = tool(flags)
    assert status != 0
    assert not output
    assert message in errors
