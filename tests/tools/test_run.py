import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse

from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.devices.timing import Timing
from sparsewave.runtime.execution.loaded_plan import LoadedPlan
from sparsewave.tools import run
from sparsewave.tools.running import trial

EXAMPLE = str(Path(__file__).parents[2] / "examples/divisors.mtx")
SIZE = 200
BANNER = "%%MatrixMarket matrix coordinate real general\n"


@pytest.fixture
def tool(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("BUILD_WORKING_DIRECTORY", raising=False)

    def tool(flags="", matrix=EXAMPLE):
        status = run.main([matrix, "--device=emulator", *flags.split()])
        return status, *capsys.readouterr()

    return tool


def test_the_example_as_a_command():
    command = [sys.executable, "-m", "sparsewave.tools.run", EXAMPLE, "--json"]
    child = subprocess.run(command, capture_output=True, text=True, check=True)
    report = json.loads(child.stdout)
    assert (report["version"], report["shape"], report["nnz"]) == (1, [SIZE, SIZE], 898)
    assert report["correct"]
    assert report["reasons"]
    assert report["kernels"][0]["registers"] > 0
    assert 0 < report["error"]["tolerance_used"] < 1
    is_emulated = report["device"].startswith("emulator")
    assert is_emulated == (report["seconds"] is None)
    assert is_emulated == child.stderr.startswith("sparsewave-run: warning: ")


def test_the_report(tool):
    status, output, errors = tool("-chip gfx942 -mapping wave-per-row -block-size 128")
    assert (status, errors) == (0, "")
    for text in (
        "200 x 200, 898 nonzeros, float32",
        "0 to 199 nonzeros, 4.5 on average; 100 empty",
        "emulator:gfx942",
        "schedule  wave-per-row",
        "bytes of LDS",
        "from float64",
        "result    correct",
        "not measured on the emulator",
    ):
        assert text in output


def test_a_time_is_reported(tool, monkeypatch):
    monkeypatch.setattr(trial, "measure", lambda *_: Timing(median=2.5e-6, p95=3e-6))
    assert "2.50 us a call" in tool()[1]
    assert json.loads(tool("--json")[1])["seconds"] == {"median": 2.5e-6, "p95": 3e-6}


@pytest.mark.parametrize(
    "dtype, saved", [("float32", "float32"), ("f64", "float64"), ("bfloat16", "float32")]
)
def test_input_and_output(tool, dtype, saved):
    np.save("x.npy", np.ones(SIZE, ">i2"))
    assert tool(f"--input x.npy --output y --dtype {dtype}")[0] == 0
    y, multiples = np.load("y"), SIZE // np.arange(1, SIZE + 1)
    assert y.dtype == saved
    assert np.allclose(y, multiples * (multiples + 1) // 2 - 1, rtol=2**-8, atol=0)


@pytest.mark.parametrize(
    "lines, y",
    [
        ("0 0 0", []),
        ("0 3 0", []),
        ("2 0 0", [0, 0]),
        ("2 3 0", [0, 0]),
        ("3 2 4\n1 1 inf\n2 1 inf\n2 2 -inf\n3 2 5", [np.inf, np.nan, 5]),
    ],
)
def test_empty_and_infinite_matrices(tool, lines, y):
    Path("a.mtx").write_text(BANNER + lines)
    np.save("x.npy", np.ones(int(lines.split()[1])))
    status, output, _ = tool("--input x.npy --output y.npy --json", "a.mtx")
    assert status == 0
    assert json.loads(output, parse_constant=pytest.fail)["correct"]
    assert np.array_equal(np.load("y.npy"), y, equal_nan=True)


def drop_an_entry(call):
    def faulty(loaded, operands, queue):
        [name] = (n for n, v in operands.items() if isinstance(v, DeviceArray) and n != "out0")
        x = operands[name].to_numpy()
        x[197 - 1] = 0  # A prime, so only the first and longest row stores this column.
        call(loaded, operands | {name: DeviceArray.from_numpy(queue.device, x)}, queue)

    return faulty


@pytest.mark.parametrize("fault, wrong", [(drop_an_entry, 1), (lambda _: lambda *_: None, SIZE)])
def test_a_wrong_result_fails_and_is_not_written(tool, monkeypatch, fault, wrong):
    monkeypatch.setattr(LoadedPlan, "run", fault(LoadedPlan.run))
    status, output, errors = tool("--json --output y.npy")
    assert status == 1
    assert not json.loads(output)["correct"]
    assert f"wrong result: {wrong} of {SIZE} elements are wrong; element [0]" in errors
    assert not Path("y.npy").exists()
    assert "WRONG" in tool()[1]


def save_npy(path, array):
    with path.open("wb") as file:
        np.save(file, array)


def save_market(path, array):
    with path.open("wb") as file:
        scipy.io.mmwrite(file, array)


@pytest.mark.parametrize(
    "save",
    [
        save_npy,
        save_market,
        lambda path, array: save_market(path, scipy.sparse.coo_array(array)),
        np.savetxt,
        lambda path, array: np.savetxt(path, array, "%d", ",", header="note"),
    ],
)
@pytest.mark.parametrize("op, width", [("spmv", 1), ("spmm", 1), ("spmm", 3)])
def test_an_input_of_any_format_gives_the_width(tool, save, op, width):
    Path("a.txt").write_text("0 1 2\n1 0 3\n1 1 4\n")
    dense = np.arange(2.0 * width).reshape(2, width)
    save(Path("x"), dense)
    assert tool(f"--format edges --op {op} --input x --output y.npy", "a.txt")[0] == 0
    expected = [[0, 2], [3, 4]] @ (dense[:, 0] if op == "spmv" else dense)
    assert np.load("y.npy").tolist() == expected.tolist()


def test_a_width_must_agree_with_the_input(tool):
    np.save("b.npy", np.ones((SIZE, 3)))
    status, _, errors = tool("--op spmm --width 4 --input b.npy")
    assert status == 1
    assert "has shape (200, 3), but this matrix needs b of (200, 4)" in errors


def save_cut_short(path):
    np.save(path, np.ones(SIZE))
    path.write_bytes(path.read_bytes()[:-1])


@pytest.mark.parametrize(
    "write, message",
    [
        (lambda path: None, "x.npy: No such file"),
        (lambda path: path.touch(), "holds no numbers"),
        (lambda path: path.write_text("1 2 3\n" * 9), "has shape (9, 3)"),
        (lambda path: path.write_text("1\nx\n"), "line 2: could not convert string 'x'"),
        (lambda path: path.write_bytes(b"\x93NUMPY\x01\x00\x04\x00{'a'"), "not a .npy file"),
        (lambda path: path.write_bytes(pickle.dumps([1.0] * SIZE)), "not a .npy file"),
        (lambda path: np.save(path, np.ones(SIZE, object)), "pickled Python objects"),
        (lambda path: np.save(path, np.ones(3)), "shape (3,), but this matrix needs x of (200,)"),
        (lambda path: np.save(path, np.ones((SIZE, 2))), "has shape (200, 2)"),
        (lambda path: np.save(path, np.ones(SIZE, complex)), "complex values are unsupported"),
        (lambda path: np.save(path, np.full(SIZE, "1")), "must hold real numbers"),
        (lambda path: np.save(path, np.full(SIZE, 1e99)), "x[0] is 1e+99, which overflows float32"),
        (save_cut_short, "cut short"),
    ],
)
def test_a_bad_input_file(tool, write, message):
    write(Path("x.npy"))
    status, output, errors = tool("--input x.npy")
    assert (status, output, errors.count("\n")) == (1, "", 1)
    assert message in errors


@pytest.mark.parametrize(
    "flags, message",
    [
        ("--output missing/y.npy", "the folder missing does not exist"),
        ("--output .", "names a folder"),
        ("--output -", "standard output"),
        ("--output a.mtx", "would overwrite the matrix"),
        ("--dtype int8", "dtype must be one of"),
        ("--mapping best", "wave-per-row"),
        ("--block-size 2000", "2000"),
        ("--mapping wave-per-row --block-size 48", "48"),
        ("--chip gfx1", "unknown chip 'gfx1'"),
        ("--device tpu", "unknown device 'tpu'"),
        ("--device emulator:gfx942 --chip gfx1101", "gfx1101 was asked for"),
    ],
)
def test_a_bad_flag(tool, flags, message):
    Path("a.mtx").write_text(BANNER + "1 1 1\n1 1 1\n")
    status, output, errors = tool(f"--json {flags}", "a.mtx")
    assert status != 0
    assert (output, errors.count("\n")) == ("", 1)
    assert message in errors


def test_a_bad_matrix(tool):
    Path("a.mtx").write_text(BANNER + "1 1 1\n1 1 1,5\n")
    status, _, errors = tool(matrix="a.mtx")
    assert status == 1
    assert errors.startswith("sparsewave-run: error: a.mtx, line 3: ")
