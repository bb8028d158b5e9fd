"""Finds the LLVM programs that SparseWave runs: the linker, the assembler and the disassembler."""

import functools
import os
import shutil
import struct
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from sparsewave.bundle.chips import find_chip
from sparsewave.bundle.errors import SparseWaveError

_SUBFOLDERS = ("", "bin", "llvm/bin", "lib/llvm/bin")
_DISASSEMBLERS = ("llvm-objdump", *(f"llvm-objdump-{version}" for version in range(24, 18, -1)))
"""Debian and Ubuntu add the version to the name of any but their default LLVM."""
_NEWEST_IN_DEBIAN_12 = 19
ABI_VERSION = 500
"""The code object version that is written unless another is asked for. ROCm 6.1 loads no later."""


class MissingToolError(SparseWaveError):
    """No usable copy of an LLVM program is installed."""


def find_linker(folder: str | Path | None = None, abi_version: int = ABI_VERSION) -> Path:
    """Finds an `ld.lld` that is new enough. Given a folder, such as ROCm's, looks there alone."""
    for program in _candidates("ld.lld", folder):
        if can_link(program, abi_version):
            return program
    raise _missing("ld.lld", "ROCm, a recent LLVM, or conda-forge's 'lld'", folder)


@functools.cache
def can_link(linker: Path, abi_version: int) -> bool:
    """Returns whether the linker takes that code object version. 500 needs lld 15, and 600 19."""
    command = [str(linker), "-shared", "/dev/stdin", "-o", os.devnull]
    given = _empty_object(abi_version)
    try:
        return not subprocess.run(command, input=given, capture_output=True, check=False).returncode
    except OSError:
        return False


def find_assembler(linker: Path | None) -> Path:
    """Finds `llvm-mc`, in the usual places or else beside the linker."""
    for folder in (None, linker and linker.parent):
        for program in _candidates("llvm-mc", folder):
            return program
    raise _missing("llvm-mc", "ROCm, a recent LLVM, or conda-forge's 'llvm-tools'", None)


def find_disassembler(chip: str, folder: str | Path | None = None) -> Path:
    """Finds an `llvm-objdump` that knows `chip`, passing over those that are too old for it."""
    too_old = []
    for name in _DISASSEMBLERS:
        for program in _candidates(name, folder):
            if chip in _known_chips(program):
                return program
            too_old.append(str(program))
    detail = f" that knows {chip} (too old: {', '.join(dict.fromkeys(too_old))})" if too_old else ""
    version = find_chip(chip).least_llvm
    with_apt = f"'sudo apt install llvm-{version}' or " if version <= _NEWEST_IN_DEBIAN_12 else ""
    remedy = f"LLVM {version} or later: run {with_apt}'conda install -c conda-forge llvm-tools'"
    raise _missing(f"llvm-objdump{detail}", remedy, folder)


def _candidates(name: str, folder: str | Path | None) -> Iterator[Path]:
    if folder:
        roots, path = [Path(folder)], []
    else:
        rocm = os.environ.get("ROCM_PATH") or "/opt/rocm"
        roots, path = [Path(sys.executable).parent, Path(rocm)], os.get_exec_path()
    for place in [*(root / inner for root in roots for inner in _SUBFOLDERS), *map(Path, path)]:
        if program := shutil.which(name, path=place):
            yield Path(program).absolute()


def _empty_object(abi_version: int = ABI_VERSION) -> bytes:
    """Returns a bare AMDGPU ELF header, to ask a program about that architecture."""
    identity = b"\x7fELF", 2, 1, 1, 64, abi_version // 100 - 2
    return struct.pack("<4s5B7xHHI24xIH10x", *identity, 1, 224, 1, 0x3F, 64)


@functools.cache
def _known_chips(disassembler: Path) -> frozenset[str]:
    command = [str(disassembler), "--disassemble", "--mcpu=help", "-"]
    try:
        answer = subprocess.run(command, input=_empty_object(), capture_output=True, check=False)
    except OSError:
        return frozenset()
    return frozenset((answer.stdout + answer.stderr).decode(errors="replace").split())


def _missing(what: str, remedy: str, folder: str | Path | None) -> MissingToolError:
    where = f"in {folder}" if folder else "beside Python, in ROCm or on the PATH"
    return MissingToolError(f"found no {what} {where}; install {remedy}")
