"""Finds the LLVM programs that SparseWave runs: the linker, the assembler and the disassembler."""

import functools
import os
import shutil
import struct
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from sparsewave.bundle.errors import SparseWaveError

_SUBFOLDERS = ("", "bin", "llvm/bin", "lib/llvm/bin")
# llvm-objdump lists chips only for a file's architecture, so it is shown a bare AMDGPU ELF header.
_EMPTY_OBJECT = struct.pack("<4s5B7xHHI24xIH10x", b"\x7fELF", 2, 1, 1, 64, 3, 3, 224, 1, 0x3F, 64)


class MissingToolError(SparseWaveError):
    """No usable copy of an LLVM program is installed."""


def find_linker(folder: str | Path | None = None) -> Path:
    """Finds `ld.lld`. Given a folder, such as a ROCm installation, looks there alone."""
    for program in _candidates("ld.lld", folder):
        return program
    raise _missing("ld.lld", "lld", folder)


def find_assembler(linker: Path | None) -> Path:
    """Finds `llvm-mc`, in the usual places or else beside the linker."""
    for folder in (None, linker and linker.parent):
        for program in _candidates("llvm-mc", folder):
            return program
    raise _missing("llvm-mc", "llvm-tools", None)


def find_disassembler(chip: str, folder: str | Path | None = None) -> Path:
    """Finds an `llvm-objdump` that knows `chip`, passing over those that are too old for it."""
    too_old = []
    for program in _candidates("llvm-objdump", folder):
        if chip in _known_chips(program):
            return program
        too_old.append(str(program))
    detail = f" that knows {chip} (too old: {', '.join(dict.fromkeys(too_old))})" if too_old else ""
    raise _missing(f"llvm-objdump{detail}", "llvm-tools", folder)


def _candidates(name: str, folder: str | Path | None) -> Iterator[Path]:
    if folder:
        roots, path = [Path(folder)], []
    else:
        rocm = os.environ.get("ROCM_PATH") or "/opt/rocm"
        roots, path = [Path(sys.executable).parent, Path(rocm)], os.get_exec_path()
    for place in [*(root / inner for root in roots for inner in _SUBFOLDERS), *map(Path, path)]:
        if program := shutil.which(name, path=place):
            yield Path(program).absolute()


@functools.cache
def _known_chips(disassembler: Path) -> frozenset[str]:
    command = [str(disassembler), "--disassemble", "--mcpu=help", "-"]
    try:
        answer = subprocess.run(command, input=_EMPTY_OBJECT, capture_output=True, check=False)
    except OSError:
        return frozenset()
    return frozenset((answer.stdout + answer.stderr).decode(errors="replace").split())


def _missing(what: str, package: str, folder: str | Path | None) -> MissingToolError:
    where = f"in {folder}" if folder else "beside Python, in ROCm or on the PATH"
    return MissingToolError(
        f"found no {what} {where}; install ROCm, a recent LLVM, or conda-forge's '{package}'"
    )
