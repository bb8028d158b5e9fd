import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

import sparsewave
from sparsewave.bundle.chips import Target
from sparsewave.bundle.pack import Pack, encode_pack
from sparsewave.bundle.request import Operand, Request
from sparsewave.runtime.kernels.cache import KernelCache, cache_folder
from sparsewave.runtime.kernels.source import (
    CompilerUnavailableError,
    KernelSource,
    MissingKernelError,
    listed_packs,
)
from sparsewave.sparse import compilation
from tests.support.programs import PROGRAM, REQUEST

OTHER_PROGRAM = replace(PROGRAM, kernels=PROGRAM.kernels[:1])


def compilations_for(folder, fingerprint="a", request=REQUEST):
    """How often a new source, as in a new process, compiles when eight threads ask."""
    compiled = []
    source = KernelSource(
        [], KernelCache(folder, fingerprint), lambda r: compiled.append(r) or PROGRAM
    )
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(source.program, [request] * 8)) == {PROGRAM}
    return len(compiled)


def test_a_kernel_is_compiled_once_for_each_compiler(tmp_path):
    assert [compilations_for(tmp_path, name) for name in "aabab"] == [1, 0, 1, 0, 0]


def test_missing_kernels_compile_on_every_core(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0, 1, 2})
    requests = [replace(REQUEST, operation=name) for name in "abc"]
    all_started = threading.Barrier(3, timeout=60)

    def compile_together(request):
        all_started.wait()
        return request.operation

    assert list(KernelSource([], None, compile_together).programs(requests)) == ["a", "b", "c"]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-1],
        lambda data: data[:-9] + bytes(9),
        lambda data: encode_pack({replace(REQUEST, operation="other"): OTHER_PROGRAM}),
    ],
    ids=["empty", "cut", "overwritten", "another request's"],
)
def test_a_bad_entry_is_rebuilt(tmp_path, damage):
    compilations_for(tmp_path)
    (entry,) = tmp_path.rglob("*.pack")
    entry.write_bytes(damage(entry.read_bytes()))
    assert [compilations_for(tmp_path), compilations_for(tmp_path)] == [1, 0]


def test_a_folder_that_cannot_be_written_only_costs_time(tmp_path):
    (tmp_path / "file").touch()  # Unlike permissions, this stops root too.
    assert [compilations_for(tmp_path / "file") for _ in range(2)] == [1, 1]


def test_readers_never_see_half_of_a_write(tmp_path):
    KernelCache(tmp_path, "a").store(REQUEST, PROGRAM)

    def store_and_find(number):
        cache = KernelCache(tmp_path, "a")
        cache.store(REQUEST, (PROGRAM, OTHER_PROGRAM)[number % 2])
        return cache.find(REQUEST)

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(store_and_find, range(200))) <= {PROGRAM, OTHER_PROGRAM}
    assert len([path for path in tmp_path.rglob("*") if path.is_file()]) == 1


def test_packs_come_first_and_in_order(tmp_path, monkeypatch):
    contents = [{}, {REQUEST: OTHER_PROGRAM}, {REQUEST: PROGRAM}]
    paths = [tmp_path / f"{number}.pack" for number in range(3)]
    for path, programs in zip(paths, contents, strict=True):
        path.write_bytes(encode_pack(programs))
    monkeypatch.setenv("SPARSEWAVE_KERNEL_PACK", os.pathsep.join(map(str, paths)))
    compilations_for(tmp_path)
    source = KernelSource([Pack(path) for path in listed_packs()], KernelCache(tmp_path, "a"), None)
    assert source.program(REQUEST) == OTHER_PROGRAM


def test_a_missing_kernel_says_how_to_pack_it():
    def no_compiler(request):
        raise CompilerUnavailableError("there is no MLIR")

    with pytest.raises(MissingKernelError, match="sparsewave-pack --chip gfx1101") as raised:
        KernelSource([], None, no_compiler).program(REQUEST)
    assert Request.from_json(json.loads(str(raised.value).splitlines()[-1])) == REQUEST


def test_the_folder_follows_the_environment(monkeypatch):
    for name, value in {"SPARSEWAVE_CACHE_DIR": "/a", "XDG_CACHE_HOME": "/b", "HOME": "/c"}.items():
        monkeypatch.setenv(name, value)
    assert cache_folder() == Path("/a")
    monkeypatch.delenv("SPARSEWAVE_CACHE_DIR")
    assert cache_folder() == Path("/b/sparsewave")
    monkeypatch.setenv("XDG_CACHE_HOME", "relative, so invalid")
    assert cache_folder() == Path("/c/.cache/sparsewave")


@pytest.mark.parametrize("file", ["compiler/a/pass.py", "bundle/chips.py", "mlir/_mlir_libs/a.so"])
def test_the_fingerprint_follows_the_compiler_and_its_toolchain(tmp_path, monkeypatch, file):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / "mlir").mkdir(exist_ok=True)
    (tmp_path / "mlir/__init__.py").touch()
    monkeypatch.setattr(sparsewave, "__path__", [str(tmp_path)])
    monkeypatch.syspath_prepend(tmp_path)
    fingerprints = []
    for text in ("one", "and another"):
        (tmp_path / file).write_text(text)
        fingerprints += [compilation.compiler_fingerprint.__wrapped__() for _ in range(2)]
    assert fingerprints[0] == fingerprints[1] != fingerprints[2] == fingerprints[3]


def test_a_kernel_is_compiled_again_once_the_disassembler_is_gone(tmp_path, monkeypatch):
    operands = Operand("source", "f32"), Operand("indices", "i32"), Operand("destination", "f32")
    request = Request("gather", operands, Target.of("gfx942"))

    def assembly(is_needed):
        monkeypatch.setattr(compilation, "needs_assembly", lambda chip: is_needed)
        return compilation._source.__wrapped__((), tmp_path).program(request).kernels[0].assembly

    assert assembly(is_needed=False) is None
    assert "s_endpgm" in assembly(is_needed=True)
    assert "s_endpgm" in assembly(is_needed=False)


def test_the_library_runs_with_no_llvm_tools():
    script = """
from sparsewave import sparse
from sparsewave.bundle import llvm_tools
llvm_tools._candidates = lambda *_: iter(())
print(sparse.upload_csr([0, 1], [0], [2.0], (1, 1), "float32", "emulator") @ [4])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[8.]\n"


def test_a_cached_kernel_runs_without_mlir_or_a_worker():
    script = """
import sys
sys.executable = "/absent"  # No worker can start.
from sparsewave import sparse
print(sparse.upload_csr([0, 1], [0], [2.0], (1, 1), "float32", "emulator") @ [4])
print([name for name in ("mlir", "flydsl", "torch") if name in sys.modules])
"""
    assert (
        sparsewave.sparse.upload_csr([0, 1], [0], [2.0], (1, 1), "float32", "emulator") @ [4]
    ) == 8
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.splitlines() == ["[8.]", "[]"]
