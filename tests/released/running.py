"""Runs the programs that were written against commit 97a180c.

Users hold programs and files like these, so nothing in programs/ or stored/ is ever rewritten.
That commit wrote all of stored/, on the emulator and with a false clock.
"""

import os
import subprocess
import sys
from pathlib import Path

from sparsewave.tools import pack as pack_tool

PROGRAMS, STORED = (Path(__file__).with_name(name) for name in ("programs", "stored"))


def upgrade_pack(folder):
    """Returns a new pack that serves what the stored one served."""
    path = folder / "upgraded.pack"
    assert pack_tool.main(["--upgrade", str(STORED / "gfx1101.pack"), "-o", str(path)]) == 0
    return path


def run_program(folder, name, *arguments, pack=None, status=0):
    """Returns what it wrote to stderr. With a `pack`, it has no compiler and an empty cache."""
    variables, paths = dict(os.environ), [PROGRAMS, os.environ["PYTHONPATH"]]
    if pack:
        for package in ("mlir", "flydsl"):
            (folder / f"{package}.py").write_text("raise ImportError('not installed')\n")
        paths.insert(0, folder)
        variables |= {"SPARSEWAVE_KERNEL_PACK": str(pack), "SPARSEWAVE_CACHE_DIR": str(folder)}
    variables["PYTHONPATH"] = os.pathsep.join(map(str, paths))
    command = [sys.executable, PROGRAMS / name, *arguments]
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    assert not (pack and (folder / "kernels").exists()), "a kernel was compiled"
    return done.stderr
