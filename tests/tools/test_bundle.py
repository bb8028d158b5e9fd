"""What `sparsewave-bundle` refuses, and what it leaves on disk."""

import errno
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from sparsewave.bundle.code_object import read_code_object
from sparsewave.tools import bundle as tool
from sparsewave.tools import opt
from tests.support.bundles import COLUMNS, EXPORTED, ROWS, manifest_of, program, spmm_program

SPMM = spmm_program()
SPMV = program("spmv", COLUMNS, ROWS, name="other")
KILLED_BEFORE_THE_MANIFEST = """
import os, signal, sys
from sparsewave.tools import bundle

def kill(event, arguments):
    if event == "open" and str(arguments[0]).endswith("manifest.json"):
        os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(kill)
bundle.run()
"""


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def six_operations(tmp_path_factory):
    file = tmp_path_factory.mktemp("attention") / "six.mlir"
    flags = ["--convert-torch-sparse-attention-to-sparsewave", "--canonicalize", "-o", str(file)]
    assert opt.main([str(EXPORTED / "attention.mlir"), *flags]) == 0
    return file.read_text()


def write(text=SPMM, flags="", output="out"):
    Path("in.mlir").write_text(text)
    return tool.main(["in.mlir", "--chip", "gfx1101", "-o", output, *flags.split()])


def names_in(folder="."):
    return sorted(path.name for path in Path(folder).iterdir())


def files_in(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*.*")}


@pytest.fixture
def refusal(capsys):
    def refusal(text, flags=""):
        assert write(text, flags) == 1
        assert names_in() == ["in.mlir"]
        return capsys.readouterr().err

    return refusal


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--chip gfx9999", "unknown chip"),
        ("--chip sm_90", "bundles are for AMD chips"),
        ("--chip gfx90a:xnack-", "use --chip gfx90a,"),
        ("--chip gfx942 --wavefront-size 32", "has waves of 64 lanes"),
        ("--block-size 48", "cannot be 48; use 64"),
        ("--block-size 2048", "at most 1024"),
        ("--tile-size 33", "between 1 and 32"),
        ("--mapping thread-per-position", "nonzeros; use wave-per-row-tile or thread-per-output"),
        ("--mapping wave-per-row", "use wave-per-row-tile or thread-per-output"),
        ("--fused", "--fused is for attention"),
        ("--operation sparse-attention", "@layer is spmm"),
        ("--abi-version 400", "abi-version"),
        ("--triple x86_64-linux", "triple must be"),
        ("--rocm-path absent", "has no linker"),
        ("--features=+wavefrontsize64", "set wavefront-size"),
    ],
)
def test_a_refused_setting(refusal, flags, message):
    assert message in refusal(SPMM, flags)


PROGRAMS = {
    "no function holds an operation": "",
    "in.mlir:1:1: error:": "nonsense",
    "'rhs' is memref<29x?xf32>, but must have a static shape": SPMM.replace("<29x4", "<29x?"),
    "must be row-major": SPMM.replace("29x4xf32", "29x4xf32, strided<[1, 29]>"),
    "hold one of i8, i16, i32, i64": spmm_program(index="i128"),
    "nothing to launch": spmm_program(width=0),
    "work-items, but a launch takes": spmm_program(width=2**24),
    "has no host code": spmm_program(head="%spare = memref.alloc() : memref<4xf32>"),
    "writes 'output' over 'vector'": program("spmv", ROWS, ROWS).replace("%a4 ", "%a3 "),
    "holds sparsewave.spmv, sparsewave.spmv, but a bundle holds one": re.sub(
        r"sparsewave\.spmv.*\n", r"\g<0>\g<0>", SPMV
    ),
    "choose with --operation": SPMM + SPMV,
    "give each a file of its own": SPMM + spmm_program(name="second"),
    "a symbol is an ASCII letter": spmm_program(name=r'"a\22b"'),
    "starts with 'llvm.'": spmm_program(name="llvm.layer"),
    "take it for a key": spmm_program(body='{sparsewave.kernel_name = "grid"}'),
}


@pytest.mark.parametrize("message", PROGRAMS)
def test_a_refused_program(refusal, message):
    assert message in refusal(PROGRAMS[message])


@pytest.mark.parametrize(
    ("old", "new", "flags", "message"),
    [
        ('"max"', '"sum"', "", 'must be of kind "max"'),
        ("%arg6, %arg8, %arg6", "%arg6, %arg7, %arg6", "", "must take the same 'rowSum'"),
        ("", "", "--mapping wave-per-row-tile", "executors fix the mappings"),
        ("mulf %arg11", "mulf %arg10", "--fused", "must yield the dot product times a constant"),
        ("math.exp", "math.exp2", "--fused", "must yield exp(score - maximum)"),
        ("divf %arg10, %arg11", "divf %arg11, %arg10", "--fused", "must yield weight / sum"),
    ],
)
def test_refused_attention(refusal, six_operations, old, new, flags, message):
    assert message in refusal(six_operations.replace(old, new), flags)


def test_a_scale_that_is_an_argument(refusal, six_operations):
    text = six_operations.replace("@main(", "@main(%scale: f32, ").replace(", %cst", ", %scale")
    assert "use a constant" in refusal(text)


@pytest.mark.parametrize("flags", ["", "--fused"])
def test_attention_in_the_dialect_is_the_bundle_of_torch_s(six_operations, flags):
    assert write(six_operations, flags, "dialect") == 0
    assert write((EXPORTED / "attention.mlir").read_text(), flags, "torch") == 0
    assert files_in("dialect") == files_in("torch")


def test_options_of_the_back_end_reach_the_code_object():
    assert write(SPMM, "--abi-version 500 --triple amdgcn-amd-amdhsa", "plain") == 0
    assert write(SPMM, "--abi-version 500 --features=+cumode", "cumode") == 0
    plain, cumode = (Path(name, "kernels.hsaco").read_bytes() for name in ("plain", "cumode"))
    assert read_code_object(plain).version == 5
    assert plain != cumode


def test_the_operation_chooses_among_functions():
    assert write(SPMM + SPMV, "--operation spmv") == 0
    assert manifest_of(Path("out"))["kernels"][0]["symbol"] == "other_kernel"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in.mlir -o out", "--chip is required"),
        ("in.mlir --chip gfx942", "--output is required"),
        ("--chip gfx942 -o out", "an input file is required"),
        ("--verify out --chip gfx942", "not --chip"),
    ],
)
def test_usage(capsys, arguments, message):
    assert tool.main(arguments.split()) == 2
    assert message in capsys.readouterr().err


def test_the_same_bytes_from_any_folder_and_process(tmp_path):
    text = (EXPORTED / "attention.mlir").read_text()
    assert write(text) == 0
    elsewhere = tmp_path / "some where" / "else"
    elsewhere.mkdir(parents=True)
    subprocess.run(
        [sys.executable, "-m", tool.__name__, "-", "--chip=gfx1101", "--output=new/bundle"],
        input=text.encode(),
        cwd=elsewhere,
        env={**os.environ, "PYTHONHASHSEED": "7"},
        check=True,
    )
    assert len(files_in("out")) == 7
    assert files_in("out") == files_in(elsewhere / "new/bundle")


def test_an_empty_folder_is_filled_and_keeps_its_permissions():
    Path("out").mkdir(mode=0o750)
    Path("link").symlink_to("out")
    assert write(output="link/") == 0
    assert names_in("out") == ["kernels.hsaco", "manifest.json"]
    assert Path("out").stat().st_mode & 0o777 == 0o750


@pytest.mark.parametrize(
    ("output", "message"),
    [("out", "is not empty"), ("out/.mine", "not a folder"), ("out/.mine/x", "Not a directory")],
)
def test_files_are_never_touched(capsys, output, message):
    Path("out").mkdir()
    Path("out/.mine").write_text("mine")
    assert write(output=output) == 1
    assert message in capsys.readouterr().err
    assert files_in("out") == {Path(".mine"): b"mine"}
    assert names_in() == ["in.mlir", "out"]


def test_files_that_appear_at_the_last_moment_are_not_touched(monkeypatch):
    rename = Path.rename

    def lose_the_race(draft, folder):
        folder.mkdir()
        (folder / "theirs").touch()
        rename(draft, folder)

    monkeypatch.setattr(Path, "rename", lose_the_race)
    assert write() == 1
    assert (names_in(), names_in("out")) == (["in.mlir", "out"], ["theirs"])


def test_a_full_disk_leaves_nothing(monkeypatch, refusal):
    def fail(path, data):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Path, "write_bytes", fail)
    assert "out: No space left" in refusal(SPMM)


def test_a_killed_run_leaves_no_bundle_and_blocks_no_other():
    Path("in.mlir").write_text(SPMM)
    flags = ["in.mlir", "--chip=gfx1101", "--output=out"]
    killed = subprocess.run([sys.executable, "-c", KILLED_BEFORE_THE_MANIFEST, *flags])
    assert killed.returncode == -signal.SIGKILL
    assert not Path("out").exists()
    assert not list(Path().rglob("manifest.json"))
    assert write() == 0


def test_the_paths_of_other_tools_change_nothing():
    flags = "--sparsewave-opt a --sparsewave-pytorch-opt=b --llvm-readobj c"
    assert (write(), write(flags=flags, output="other")) == (0, 0)
    assert files_in("other") == files_in("out")
    assert tool.main(["--verify", "other", *flags.split()]) == 0
