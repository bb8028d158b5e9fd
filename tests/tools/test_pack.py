import json
import os
import subprocess
import sys

import pytest

from sparsewave.bundle.chips import Target
from sparsewave.bundle.pack import Pack
from sparsewave.bundle.request import Operand
from sparsewave.runtime import dense, planning
from sparsewave.runtime.tuning import tasks
from sparsewave.runtime.unplanned import schedule
from sparsewave.tools import pack

WITHOUT_MLIR = """
from sparsewave import sparse
A = sparse.upload_csr([0, 2], [0, 1], [2, 3], (1, 2), "float32", "emulator:gfx1101")
try:
    print(sparse.spmv(A, [10, 100], mapping="thread-per-row", block_size=96))
except sparse.SparseWaveError as error:
    print(error)
"""
TARGET = Target.of("gfx1101")
HELPER = next(request for request in dense.catalog(TARGET) if request.operation == "gather")
SCALING = next(
    request
    for request in planning.catalog(TARGET)
    if request.operation == "axpby" and request.operands[1] == Operand("product", "f32")
)


@pytest.fixture(autouse=True)
def small_catalogs(monkeypatch, tmp_path):
    """The real ones take a while to compile."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(dense, "catalog", lambda target: [HELPER])
    monkeypatch.setattr(planning, "catalog", lambda target: [SCALING])
    monkeypatch.setattr(schedule, "catalog", lambda target: [])


def test_a_machine_without_mlir_gets_what_it_asks_for(tmp_path):
    for package in ("mlir", "flydsl"):
        (tmp_path / f"{package}.py").write_text("raise ImportError('not installed')\n")

    def run_without_mlir():
        variables = {"SPARSEWAVE_KERNEL_PACK": "k.pack", "SPARSEWAVE_CACHE_DIR": "empty"}
        command = [sys.executable, "-c", WITHOUT_MLIR]
        return subprocess.check_output(command, env=os.environ | variables, text=True).splitlines()

    arguments = ["--chip", "gfx1101", "-o", "k.pack"]
    assert pack.main(arguments) == 0
    assert Pack(tmp_path / "k.pack").find(HELPER)
    complaint = run_without_mlir()
    assert "is not in" in complaint[0]
    assert complaint[1] == "  sparsewave-pack --chip gfx1101 -o kernels.pack"

    (tmp_path / "more.jsonl").write_text("\n".join(line for line in complaint if "{" in line))
    assert pack.main([*arguments, "--requests", "more.jsonl"]) == 0
    assert run_without_mlir() == ["[320.]"]


@pytest.mark.parametrize(
    "line, message",
    [
        ("{", "more.jsonl:2: not a kernel request"),
        ("[]", "more.jsonl:2: not a kernel request"),
        ("{}", "more.jsonl:2: the request lacks 'operation'"),
        (json.dumps(HELPER.to_json() | {"chip": "z80"}), "unknown chip 'z80'"),
        (json.dumps(HELPER.to_json() | {"operation": "sort"}), "sort"),
        (json.dumps(HELPER.to_json() | {"attributes": 3}), "more.jsonl:2: not a kernel request"),
    ],
)
def test_a_bad_request_leaves_the_old_pack(tmp_path, capsys, line, message):
    (tmp_path / "k.pack").write_text("old")
    (tmp_path / "more.jsonl").write_text(f"\n{line}\n")
    assert pack.main(["--chip", "gfx1101", "--requests", "more.jsonl", "-o", "k.pack"]) == 1
    assert message in capsys.readouterr().err
    assert (tmp_path / "k.pack").read_text() == "old"


def test_candidates_are_packed_only_when_asked_for(tmp_path, monkeypatch):
    candidate = next(tasks.catalog(TARGET))
    monkeypatch.setattr(tasks, "catalog", lambda target: [candidate])
    for flags in ([], ["--candidates"]):
        assert pack.main(["--chip", "gfx1101", "-o", "k.pack", *flags]) == 0
        assert bool(Pack(tmp_path / "k.pack").find(candidate)) == bool(flags)


def test_progress_is_shown_without_a_terminal_too(capsys):
    assert pack.main(["--chip", "gfx1101", "-o", "k.pack"]) == 0
    assert "2/2" in capsys.readouterr().err
