import json
import os
import subprocess
import sys
from dataclasses import replace

import pytest

from sparsewave.bundle.chips import Target
from sparsewave.bundle.pack import Pack, encode_pack
from sparsewave.runtime.execution import dense, routines
from sparsewave.runtime.formats import planner
from sparsewave.runtime.operations import autograd, builtin, catalog
from sparsewave.runtime.tuning import candidates
from sparsewave.tools import pack, upgrading
from sparsewave.tools.upgrading import for_batches, for_small_graphs, upgraded, upgraded_pack
from tests.released.running import STORED
from tests.support.programs import PROGRAM
from tests.support.spmv_cases import banded
from tests.support.workloads import plan_of, requests_of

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
OTHER = next(dense.catalog(TARGET))
OLD = {
    (request.operation, *request.options.values()): request
    for request in Pack(STORED / "gfx1101.pack").requests()
}


@pytest.fixture(autouse=True)
def small_catalog(monkeypatch, tmp_path):
    """The real one takes minutes to compile."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(catalog, "defaults", lambda target: [HELPER, OTHER])
    monkeypatch.setattr(upgrading, "set_up_for", lambda requests: [])


def write_old_pack(path, *requests):
    """An upgrade reads only the requests, so any program will do."""
    path.write_bytes(encode_pack(dict.fromkeys(requests, PROGRAM)))


def test_a_machine_without_mlir_gets_what_it_asks_for(tmp_path, monkeypatch):
    set_up = routines.catalog(TARGET, [], ["i32"])
    for_upload = [each for each in set_up if each.name == "take_csr"]
    monkeypatch.setattr(catalog, "defaults", lambda target: [HELPER, *for_upload])
    for package in ("mlir", "flydsl"):
        (tmp_path / f"{package}.py").write_text("raise ImportError('not installed')\n")

    def run_without_mlir():
        variables = {"SPARSEWAVE_KERNEL_PACK": "k.pack", "SPARSEWAVE_CACHE_DIR": "empty"}
        variables["PYTHONPATH"] = os.pathsep.join([str(tmp_path), os.environ["PYTHONPATH"]])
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
    [candidate] = requests_of(plan_of("spmv", banded([1]), TARGET))
    monkeypatch.setattr(candidates, "catalog", lambda workload, target: [candidate])
    for flags in ([], ["--candidates"]):
        assert pack.main(["--chip", "gfx1101", "-o", "k.pack", *flags]) == 0
        assert bool(Pack(tmp_path / "k.pack").find(candidate)) == bool(flags)


def test_progress_is_shown_without_a_terminal_too(capsys):
    assert pack.main(["--chip", "gfx1101", "-o", "k.pack"]) == 0
    assert "2/2" in capsys.readouterr().err


def test_an_upgrade_replaces_outdated_kernels_and_compiles_the_others_anew(tmp_path):
    write_old_pack(tmp_path / "a.pack", OLD["tiled_spmv",], HELPER)
    write_old_pack(tmp_path / "b.pack", OLD["spmv", 256, "thread-per-row"])
    assert pack.main(["--upgrade", "a.pack", "--upgrade", "b.pack", "-o", "a.pack"]) == 0
    new = Pack(tmp_path / "a.pack")
    plans = (plan_of("spmv", banded([1]), TARGET, mapping=m) for m in ("auto", "thread-per-row"))
    assert set(new.requests()) == {HELPER, *(r for plan in plans for r in requests_of(plan))}
    assert new.find(HELPER).kernels[0].symbol.startswith("gather")

    assert pack.main(["--upgrade", "a.pack", "-o", "again.pack"]) == 0
    assert (tmp_path / "again.pack").read_bytes() == (tmp_path / "a.pack").read_bytes()


def test_an_upgrade_keeps_the_routines_that_still_exist():
    kept = next(routines.catalog(TARGET, ["f16"], ["i64"]))
    gone = replace(kept, attributes={**kept.attributes, "routine": "renamed"})
    assert upgraded_pack([gone, kept]) == [kept]


def test_an_upgraded_attention_serves_pytorchs_batches():
    [old] = (request for key, request in OLD.items() if key[0] == "segmented_attention")
    batched, _ = catalog.workloads(autograd.attention, "f32", "i32")
    assert set(upgraded(old)) & {
        r for r in planner.catalog(batched, TARGET) if r.name == "segments"
    }


def test_an_upgrade_adds_the_kernels_for_a_batch():
    batched, single = catalog.workloads(autograd.dot_products, "f32", "i32")
    old = next(planner.catalog(single, TARGET))
    assert set(for_batches([old, HELPER])) == set(planner.catalog(batched, TARGET))


@pytest.mark.parametrize("operation", autograd.OPERATIONS)
def test_an_upgrade_adds_every_pass_for_a_small_graph(operation):
    for workload in filter(planner.may_read_csr, catalog.workloads(operation, "f32", "i32")):
        for_csr = set(planner.outline_catalog(workload, TARGET))
        old = set(planner.catalog(workload, TARGET)) - for_csr
        assert set(for_small_graphs(old)) >= for_csr


@pytest.mark.parametrize("operation", [builtin.spmm, builtin.sddmm, *autograd.OPERATIONS])
def test_an_upgrade_adds_the_row_windows_that_took_calls_over_from_segments(operation):
    for workload in catalog.workloads(operation, "f16", "i32"):
        today = set(planner.catalog(workload, TARGET))
        old = {request for request in today if request.name != "row_windows"}
        assert {new for request in old for new in upgraded(request)} >= today
        assert operation is not builtin.spmm or old < today


@pytest.mark.parametrize("value", ["f16", "f32"])
def test_an_upgrade_gives_the_tuner_its_windows_only_if_it_had_its_segments(value):
    [workload] = catalog.workloads(builtin.spmm, value, "i32")
    for for_tuner in (False, True):
        today = set(planner.catalog(workload, TARGET, for_tuner))
        old = {request for request in today if not request.name.endswith("windows")}
        assert {new for request in old for new in upgraded(request)} == today
    assert old < today


def test_a_line_that_the_first_release_printed_gets_today_s_kernel(tmp_path):
    old = OLD["spmv", 256, "thread-per-row"]
    line = replace(old, options={**old.options, "spmv-block-size": 96}).to_json()
    (tmp_path / "old.jsonl").write_text(json.dumps(line))
    assert pack.main(["--requests", "old.jsonl", "-o", "k.pack"]) == 0
    plan = plan_of("spmv", banded([1]), TARGET, mapping="thread-per-row", block_size=96)
    assert Pack(tmp_path / "k.pack").requests() == requests_of(plan)


def flip_a_bit(path):
    write_old_pack(path, HELPER)
    data = path.read_bytes()
    path.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))


def with_old(*key, **changes):
    return lambda path: write_old_pack(path, replace(OLD[key], **changes))


@pytest.mark.parametrize(
    "write, message",
    [
        (lambda path: None, "cannot read the kernel pack old.pack"),
        (lambda path: path.write_text("text"), "old.pack is not a kernel pack"),
        (flip_a_bit, "old.pack is damaged: its checksum does not match"),
        (with_old("tiled_spmv", attributes={"width": 3}), "a request that no release made"),
        (with_old("segmented_spmm", operands=()), "a request that no release made"),
        (with_old("spmv", 256, "thread-per-row", options={}), "a request that no release made"),
        (
            with_old(
                "spmv",
                256,
                "thread-per-row",
                options={"spmv-mapping": "thread-per-row", "spmv-block-size": "x"},
            ),
            "a request that no release made",
        ),
    ],
)
def test_a_pack_that_cannot_be_upgraded_leaves_the_output_alone(tmp_path, capsys, write, message):
    write(tmp_path / "old.pack")
    (tmp_path / "k.pack").write_text("old")
    assert pack.main(["--upgrade", "old.pack", "-o", "k.pack"]) == 1
    assert message in capsys.readouterr().err
    assert (tmp_path / "k.pack").read_text() == "old"


def test_there_must_be_something_to_pack(capsys):
    assert pack.main(["-o", "k.pack"]) == 1
    assert "give --chip, --upgrade or --requests" in capsys.readouterr().err
