import sys

import pytest

from sparsewave.bundle.llvm_tools import MissingToolError, find_disassembler, find_linker


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts a program that prints `output` on a machine that has no other."""
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python/python3"))
    monkeypatch.setenv("ROCM_PATH", str(tmp_path / "rocm"))
    monkeypatch.setenv("PATH", str(tmp_path / "path"))

    def install(name, output=""):
        program = tmp_path / name
        program.parent.mkdir(parents=True, exist_ok=True)
        program.write_text(f"#!/bin/sh\necho {output}\n")
        program.chmod(0o755)
        return program

    return install


def test_prefers_python_then_rocm_then_the_path(install):
    for place in ("path", "rocm/llvm/bin", "python"):
        assert install(f"{place}/ld.lld") == find_linker()


def test_a_given_folder_is_the_only_one_searched(install, tmp_path):
    install("path/ld.lld")
    with pytest.raises(MissingToolError, match=r"no ld\.lld in .*toolkit; install"):
        find_linker(tmp_path / "toolkit")
    assert install("toolkit/llvm/bin/ld.lld") == find_linker(tmp_path / "toolkit")


def test_passes_over_a_disassembler_that_is_too_old(install):
    old = install("python/llvm-objdump", "gfx90a")
    new = install("path/llvm-objdump", "gfx90a gfx942")
    assert (find_disassembler("gfx90a"), find_disassembler("gfx942")) == (old, new)
    with pytest.raises(MissingToolError, match=r"knows gfx950 \(too old: .*python/llvm-objdump"):
        find_disassembler("gfx950")


def test_the_command_in_the_error_supplies_a_disassembler(install):
    install("path/llvm-objdump", "gfx90a")
    with pytest.raises(MissingToolError, match="run 'sudo apt install llvm-19'"):
        find_disassembler("gfx1101")
    with pytest.raises(MissingToolError, match="install LLVM 20 or later: run 'conda install"):
        find_disassembler("gfx950")
    assert install("path/llvm-objdump-19", "gfx1101") == find_disassembler("gfx1101")
