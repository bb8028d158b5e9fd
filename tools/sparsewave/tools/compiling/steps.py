"""The kinds of step. Each makes one file, and prints as the line that `-###` shows."""

import shlex
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from sparsewave.bundle.errors import InputError, SparseWaveError
from sparsewave.bundle.spirv import HEADER_BYTES
from sparsewave.compiler.ir.options import configure, spell
from sparsewave.compiler.pipelines.files import compile_sources
from sparsewave.compiler.pipelines.integrated import IntegratedPipeline
from sparsewave.compiler.workers import call_in_fork
from sparsewave.tools import cli
from sparsewave.tools.compiling.fixups import fix_up, version_of, with_version
from sparsewave.tools.compiling.programs import ExternalProgram
from sparsewave.tools.sources import read_source


@dataclass(frozen=True)
class Compile:
    """Runs a pipeline in a worker process."""

    pipeline: type[IntegratedPipeline]
    options: Mapping[str, object]
    inputs: Sequence[str]
    output: str
    kept: Mapping[str, str]
    """The file for each stage, under `--save-temps`."""

    def __post_init__(self) -> None:
        configure(self.pipeline, self.options)  # A bad option is reported before any step runs.

    def __str__(self) -> str:
        options = " ".join(f"{name}={spell(value)}" for name, value in self.options.items())
        files = shlex.join([*self.inputs, "-o", self.output])
        keeping = f" (keeping {shlex.join(self.kept.values())})" if self.kept else ""
        return f"{self.pipeline.name}{{{options}}} {files}{keeping}"

    def run(self) -> None:
        def keep(stage: str, text: str) -> None:
            _write(self.kept[stage], text.encode())

        sources = [read_source(name) for name in self.inputs]
        pipeline = configure(self.pipeline, self.options)
        code = call_in_fork(lambda: compile_sources(sources, pipeline, keep if self.kept else None))
        _write(self.output, code)


@dataclass(frozen=True)
class Invoke:
    """Runs another program."""

    program: ExternalProgram
    arguments: Sequence[str]
    output: str

    def __str__(self) -> str:
        program = self.program.path() or self.program.name
        return shlex.join([str(program), *self.arguments, "-o", self.output])

    def run(self) -> None:
        if (made := self._made(self.arguments)) is not None:
            _write(self.output, made)

    def _made(self, arguments: Sequence[str]) -> bytes | None:
        """Runs the program into a scratch file, since one that fails may leave an empty file."""
        sys.stdout.flush()
        with tempfile.TemporaryDirectory(prefix="sparsewave-") as scratch:
            draft = Path(scratch, "output")
            command = [str(self.program.require()), *arguments, "-o", str(draft)]
            done = subprocess.run(command, stderr=subprocess.PIPE, check=False)
            said = done.stderr.decode(errors="replace")
            if done.returncode:
                failure = f"{self.program.name} failed with status {done.returncode}"
                raise SparseWaveError(f"{failure}\n{said}".rstrip())
            sys.stderr.write(said)
            return draft.read_bytes() if draft.exists() else None  # Some flags only make it print.


@dataclass(frozen=True)
class Link(Invoke):
    """Runs spirv-link, and applies the post-link fix-ups to what it wrote."""

    modules: Sequence[str]

    def run(self) -> None:
        modules = [Path(module).read_bytes() for module in self.modules]
        for name, module in zip(self.modules, modules, strict=True):
            if len(module) < HEADER_BYTES:  # It would crash the linker.
                raise InputError(f"'{name}' is too short for a SPIR-V module")
        # The linker wants one version, and its older releases lack --use-highest-version.
        highest, copies = max(map(version_of, modules)), {}
        with tempfile.TemporaryDirectory(prefix="sparsewave-") as scratch:
            for number, (name, module) in enumerate(zip(self.modules, modules, strict=True)):
                if version_of(module) != highest:
                    copies[name] = f"{scratch}/{number}.spv"
                    Path(copies[name]).write_bytes(with_version(module, highest))
            linked = self._made([copies.get(argument, argument) for argument in self.arguments])
        if linked is not None:
            _write(self.output, fix_up(linked, modules))


Step = Compile | Invoke


def _write(path: str, data: bytes) -> None:
    with cli.output_file(path) as stream:
        stream.write(data)
