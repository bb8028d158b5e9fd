"""The built-in linker, against lld."""

import io

import numpy as np
import pytest
from elftools.elf.elffile import ELFFile
from elftools.elf.hash import ELFHashSection

from sparsewave.bundle.chips import Target
from sparsewave.bundle.code_object import read_code_object
from sparsewave.bundle.request import Operand, Request
from sparsewave.compiler import CompileError
from sparsewave.compiler.backends.amdgpu import linking, pipeline
from sparsewave.compiler.dialect.syntax import parse
from sparsewave.compiler.ir.context import new_context
from sparsewave.compiler.pipelines.compilation import compile_function
from tests.support.handwritten import compile_body, run_body
from tests.support.launch import launch

SQUARE = """%v = memref.load %x[%i] : !x
            %w = arith.mulf %v, %v : f32
            memref.store %w, %x[%i] : !x"""

LOOK_UP = """module attributes {gpu.container_module} {
  gpu.module @kernels {
    memref.global constant @primes : memref<4xf32> = dense<[2.0, 3.0, 5.0, 7.0]>
    func.func @prime(%i: index) -> f32 {
      %primes = memref.get_global @primes : memref<4xf32>
      %prime = memref.load %primes[%i] : memref<4xf32>
      return %prime : f32
    }
    gpu.func @list(%x: memref<4xf32>) kernel {
      %i = gpu.thread_id x
      %prime = func.call @prime(%i) : (index) -> f32
      memref.store %prime, %x[%i] : memref<4xf32>
      gpu.return
    }
  }
  func.func @f(%x: memref<4xf32>) {
    %one = arith.constant 1 : index
    %four = arith.constant 4 : index
    gpu.launch_func @kernels::@list blocks in (%one, %one, %one) threads in (%four, %one, %one)
        args(%x : memref<4xf32>)
    return
  }
}"""


def square(chip):
    return compile_body(SQUARE, {"x": "f32"}, Target.of(chip)).kernels[0].code


def without_lld(monkeypatch):
    monkeypatch.setattr(pipeline, "find_lld", lambda *_: None)


@pytest.mark.skipif(not linking.find_lld(""), reason="needs ld.lld")
@pytest.mark.parametrize("chip", ["gfx942", "gfx1101"])
def test_gives_what_lld_gives(chip, monkeypatch):
    theirs = square(chip)
    without_lld(monkeypatch)
    ours = square(chip)
    assert ours != theirs

    def facts(code):
        elf, read = ELFFile(io.BytesIO(code)), read_code_object(code)
        kernel = read.kernel("f_kernel")
        descriptor = read.image[read.symbols["f_kernel.kd"] :][:64]
        assert kernel.entry == read.symbols["f_kernel"]
        assert kernel.entry % 256 == read.symbols["f_kernel.kd"] % 64 == 0
        table = next(s for s in elf.iter_sections() if isinstance(s, ELFHashSection))
        hashed = [table.get_symbol(name) for name in ("f_kernel", "f_kernel.kd")]
        listed = [elf.get_section_by_name(".symtab").get_symbol_by_name(s.name) for s in hashed]
        assert [s["st_value"] for (s,) in listed] == [s["st_value"] for s in hashed]
        return (
            [elf[field] for field in ("e_ident", "e_type", "e_machine", "e_flags")],
            [elf.get_section_by_name(name).data() for name in (".text", ".note")],
            descriptor[:16] + descriptor[24:],  # The distance to the code depends on the layout.
            [(s["st_info"], s["st_other"], s["st_size"]) for s in hashed],
            [segment["p_flags"] for segment in elf.iter_segments("PT_LOAD")][:3],
            read.has_hash_table,
        )

    assert facts(ours) == facts(theirs)


def test_its_code_runs(monkeypatch):
    without_lld(monkeypatch)
    x = np.arange(64, dtype="f4")
    run_body(SQUARE, Target.of("gfx1101"), x=x)
    np.testing.assert_array_equal(x, np.arange(64) ** 2)


@pytest.mark.parametrize("chip", ["gfx942", "gfx1201"])
def test_it_resolves_calls_and_tables(monkeypatch, chip):
    without_lld(monkeypatch)
    target = Target.of(chip)
    with new_context():
        module = parse(LOOK_UP)
        options = {"opt-level": 0}  # Keeps the call.
        program = compile_function(module, "f", ["x"], target, options)
    x = np.zeros(4, "f4")
    launch(Request("f", (Operand("x", "f32", (4,)),), target), program=program, x=x)
    assert x.tolist() == [2, 3, 5, 7]


def install_linker(folder, script):
    linker = folder / "llvm/bin/ld.lld"
    linker.parent.mkdir(parents=True)
    linker.write_text(f"#!/bin/sh\n{script}\n")
    linker.chmod(0o700)
    return linker


def test_the_environment_names_the_linker_and_the_option_wins(tmp_path, monkeypatch):
    linkers = [install_linker(tmp_path / name, "") for name in ("option", "environment")]
    monkeypatch.setenv("ROCM_PATH", str(tmp_path / "absent"))
    monkeypatch.setenv("ROCM_ROOT", str(tmp_path / "environment"))
    assert [linking.find_lld(str(tmp_path / "option")), linking.find_lld("")] == linkers


def test_an_old_linker_is_passed_over_unless_it_is_asked_for(tmp_path, monkeypatch):
    old = install_linker(tmp_path, "echo unknown abi version >&2; exit 1")
    monkeypatch.setenv("ROCM_PATH", str(tmp_path))
    assert linking.find_lld("") != old
    arguments = SQUARE, {"x": "f32"}, Target.of("gfx1101")
    code = compile_body(*arguments).kernels[0].code
    assert code[8] == 3  # ELF's number for code object version 5.
    with pytest.raises(CompileError, match=r"ld\.lld failed: unknown abi version"):
        compile_body(*arguments, options={"rocm-path": str(tmp_path)})
