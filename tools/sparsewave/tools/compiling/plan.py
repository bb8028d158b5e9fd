"""From the driver's flags to its steps. Nothing here reads or writes a file."""

import itertools
import os
from collections.abc import Sequence
from pathlib import Path

from sparsewave.bundle.chips import Vendor
from sparsewave.bundle.errors import InputError
from sparsewave.compiler.backends.spirv.pipeline import ADDRESS_BITS
from sparsewave.compiler.ir.options import options_of
from sparsewave.compiler.pipelines.files import STAGES
from sparsewave.compiler.pipelines.integrated import PIPELINES, IntegratedPipeline
from sparsewave.tools import cli
from sparsewave.tools.compiling.programs import ExternalProgram
from sparsewave.tools.compiling.steps import Compile, Invoke, Link, Step

_ANY_SPIRV = "spirv-unknown-unknown"
"""The triple for inputs that have an address width already."""
TRIPLES = {
    "amdgcn-amd-amdhsa": Vendor.AMD,
    "nvptx64-nvidia-cuda": Vendor.NVIDIA,
    **dict.fromkeys([*ADDRESS_BITS, _ANY_SPIRV], Vendor.KHRONOS),
}
SCHEDULE_OPTIONS = {
    name: option
    for name, option in options_of(IntegratedPipeline).items()
    if name.endswith(("-mapping", "-size", "-reduction", "-fallback"))
}
"""The pipeline options that are flags too."""

_LIBRARY = "--create-library"


def plan(flags: cli.Flags, scratch: Path) -> list[Step]:
    """Returns the steps that the flags ask for. Files between steps go to `scratch`."""
    kind = _SpirvPlanner if TRIPLES[flags.target] is Vendor.KHRONOS else _Planner
    planner = kind(flags, scratch)
    planner.plan()
    return planner.steps


def _place(path: str | Path) -> str:
    """Returns the real path. `Path.resolve` would raise a `RuntimeError` for a loop of links."""
    return os.path.realpath(path)


class _Planner:
    """Plans for AMD and NVIDIA, where a pipeline does nearly all.

    A file's suffix tells its kind.
    """

    reads: tuple[str, ...] = (".mlir", ".mlirbc")
    assembly, object = ".s", ".o"

    def __init__(self, flags: cli.Flags, scratch: Path) -> None:
        self.flags, self.steps = flags, list[Step]()
        self._scratch, self._vendor = scratch, TRIPLES[flags.target]
        self._taken = set(map(_place, flags.inputs))

    def plan(self) -> None:
        flags = self.flags
        for name in flags.inputs:
            if Path(name).suffix not in self.reads:
                kinds = ", ".join(self.reads)
                raise InputError(f"cannot read '{name}': {flags.target} takes {kinds} files")
        if not (flags.emit_llvm or flags.assembly_only or flags.compile_only):
            self._link(self._claim(flags.output or self._linked_name()))
            return
        if flags.create_library:
            raise InputError(f"{_LIBRARY} links, so it cannot be used with -c, -S or -emit-llvm")
        if flags.output and len(flags.inputs) > 1:
            raise InputError("-o cannot name the outputs of several inputs")
        text, binary = (".ll", ".bc") if flags.emit_llvm else (self.assembly, self.object)
        goal = text if flags.assembly_only else binary
        for name in flags.inputs:
            if name.endswith(goal):
                raise InputError(f"there is nothing to do: '{name}' is a {goal} file already")
        outputs = [self._claim(flags.output or Path(name).stem + goal) for name in flags.inputs]
        for name, output in zip(flags.inputs, outputs, strict=True):
            self._make(goal, name, output)

    def _linked_name(self) -> str:
        return "a.out"

    def _link(self, output: str) -> None:
        if self.flags.create_library:
            raise InputError(f"{_LIBRARY} is for SPIR-V, and not for {self.flags.target}")
        self._compile(self.object, self.flags.inputs, output)

    def _make(self, kind: str, name: str, output: str) -> None:
        if kind == ".ll":
            program = ExternalProgram(
                "llvm-dis", "llvm-tools", "--llvm-dis-path", self.flags.llvm_dis_path
            )
            self.steps.append(Invoke(program, [self._as(".bc", name)], output))
        else:
            self._compile(kind, [name], output)

    def _as(self, kind: str, name: str) -> str:
        """Returns a file of that kind for the input `name`, and plans its conversion if need be."""
        if name.endswith(kind):
            return name
        temporary = self._temporary(name, kind)
        self._make(kind, name, temporary)
        return temporary

    def _compile(self, kind: str, inputs: Sequence[str], output: str) -> None:
        flags, pipeline = self.flags, PIPELINES[self._vendor]
        if flags.target == _ANY_SPIRV:
            raise InputError(
                f"{_ANY_SPIRV} does not say how wide addresses are; "
                f"compile '{inputs[0]}' for {' or '.join(ADDRESS_BITS)}"
            )
        if flags.chip is None and options_of(pipeline)["chip"].required:
            raise InputError(f"{flags.target} needs a chip; name it with --chip or -mcpu")
        options = {
            "triple": flags.target,
            "chip": flags.chip,
            "opt-level": flags.opt_level,
            "line-information": flags.line_information or None,
            "binary-format": {".s": "isa", ".bc": "llvm"}.get(kind),
            **{name: getattr(flags, option.field) for name, option in SCHEDULE_OPTIONS.items()},
        }
        stages = STAGES if flags.save_temps else ()
        kept = {stage: self._temporary(inputs[0], f".{stage}.mlir") for stage in stages}
        given = {name: value for name, value in options.items() if value is not None}
        self.steps.append(Compile(pipeline, given, inputs, output, kept))

    def _temporary(self, name: str, kind: str) -> str:
        stem = Path(name).stem.lstrip("-")  # Otherwise a program would take it for a flag.
        stems = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(1)))
        paths = (self._scratch / f"{stem}{kind}" for stem in stems)
        return self._claim(str(next(path for path in paths if _place(path) not in self._taken)))

    def _claim(self, output: str) -> str:
        if _place(output) in self._taken:
            raise InputError(f"'{output}' would overwrite an input or another output")
        self._taken.add(_place(output))
        return output


class _SpirvPlanner(_Planner):
    """Plans for SPIR-V, where every output is made by way of a `.spv` file."""

    reads = (".mlir", ".mlirbc", ".bc", ".spv")
    assembly, object = ".spt", ".spv"

    def _linked_name(self) -> str:
        return "a.spv" if _LIBRARY in self._link_flags() else "a.spvbin"

    def _link_flags(self) -> list[str]:
        return [*self.flags.link_flags, *[_LIBRARY] * self.flags.create_library]

    def _link(self, output: str) -> None:
        modules = [self._as(".spv", name) for name in self.flags.inputs]
        program = self._program("spirv-link", "spirv-tools", "spirv-link-path")
        self.steps.append(Link(program, [*self._link_flags(), *modules], output, modules))

    def _make(self, kind: str, name: str, output: str) -> None:
        translator = self._program("llvm-spirv", "llvm-spirv-19", "spirv-trans-path")
        passed_on = self.flags.translator_flags
        if kind == ".spt":
            program = self._program("spirv-dis", "spirv-tools", "spirv-path")
            self.steps.append(Invoke(program, [self._as(".spv", name)], output))
        elif kind == ".bc":
            self.steps.append(
                Invoke(translator, ["-r", *passed_on, self._as(".spv", name)], output)
            )
        elif kind == ".spv" and name.endswith(".bc"):
            self.steps.append(Invoke(translator, [*passed_on, name], output))
        else:
            super()._make(kind, name, output)

    def _program(self, name: str, package: str, flag: str) -> ExternalProgram:
        own_place = getattr(self.flags, flag.replace("-", "_"))
        flags = dict.fromkeys([f"--{flag}", "--spirv-path"])
        return ExternalProgram(
            name, package, " or ".join(flags), own_place or self.flags.spirv_path
        )
