"""sparsewave-compile: turns MLIR into a target's file, with Clang's flags."""

import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NoReturn

from sparsewave.compiler.ir.diagnostics import CompileError
from sparsewave.compiler.ir.options import help_of
from sparsewave.compiler.pipelines.integrated import IntegratedPipeline
from sparsewave.tools import cli
from sparsewave.tools.compiling.plan import SCHEDULE_OPTIONS, TRIPLES, plan
from sparsewave.tools.compiling.steps import Invoke

_SWITCHES = {
    "-c": ("compile_only", "write NAME.o or NAME.spv for each input, and do not link"),
    "-S": ("assembly_only", "write text: NAME.s, NAME.spt, or NAME.ll with -emit-llvm"),
    "--emit-llvm": ("emit_llvm", "write LLVM bitcode, NAME.bc"),
    "-g": ("line_information", "add line information that points into the source"),
    "--save-temps": ("save_temps", "keep the files between steps, in the current folder"),
    "-###": ("dry_run", "print the steps, and run none"),
    "--create-library": ("create_library", "link SPIR-V into a library, a.spv"),
}
_PASSED_ON = {
    "--Xspirv-link": ("link_flags", "spirv-link"),
    "--Xspirv-trans": ("translator_flags", "llvm-spirv"),
}
_PLACES = {
    "--spirv-path": "the folder of spirv-link, spirv-dis and llvm-spirv",
    "--spirv-link-path": "spirv-link, or its folder",
    "--spirv-trans-path": "llvm-spirv, or its folder",
    "--llvm-dis-path": "llvm-dis, or its folder",
}


class _CompileParser(cli.Parser):
    def parse_args(self, argv: Sequence[str]) -> cli.Flags:
        """Parses the command line, in which inputs may stand anywhere among the flags."""
        flags: cli.Flags = self.parse_intermixed_args(argv)
        return flags


def main(argv: Sequence[str]) -> int:
    parser = _CompileParser(
        "sparsewave-compile",
        "Compiles the kernels of MLIR files for a GPU. Without -c or -S, links them into one file.",
        usage="%(prog)s INPUT... --target TRIPLE [--chip CHIP] [-o FILE] [options]",
    )
    parser.add_argument(
        "inputs", nargs="+", metavar="INPUT", help=".mlir or .mlirbc; for SPIR-V, .bc or .spv"
    )
    parser.add_argument("--target", required=True, choices=TRIPLES, metavar="|".join(TRIPLES))
    parser.add_argument("--chip", "--mcpu", help="such as gfx942 or sm_90; optional for SPIR-V")
    parser.add_argument(
        "-o", dest="output", metavar="FILE", help="the output; - is standard output"
    )
    parser.add_argument("-O", dest="opt_level", type=int, choices=range(4), help="default: 2")
    for switch, (field, meaning) in _SWITCHES.items():
        parser.add_argument(switch, dest=field, action="store_true", help=meaning)
    for flag, (field, program) in _PASSED_ON.items():
        meaning = f"pass FLAG on to {program}"
        parser.add_argument(
            flag, dest=field, action="append", default=[], metavar="FLAG", help=meaning
        )
    parser.add_argument(
        "--allow-partial-linkage",
        dest="link_flags",
        action="append_const",
        const="--allow-partial-linkage",
        help="link SPIR-V even if some functions stay undefined",
    )
    for flag, meaning in _PLACES.items():
        parser.add_argument(flag, metavar="PATH", help=meaning)
    for name, option in SCHEDULE_OPTIONS.items():
        meaning = help_of(IntegratedPipeline, option) or f"default: {option.default}"
        parser.add_argument(
            f"--{name}", metavar="N" if option.type is int else "NAME", help=meaning
        )
    return parser.execute(_compile, list(_joined(argv)))


def run() -> NoReturn:
    cli.exit_with(main)


def _joined(argv: Sequence[str]) -> Iterator[str]:
    """Joins each flag for another program to its `-X`, so that it is not taken for one of ours."""
    arguments = iter(argv)
    for argument in arguments:
        passes_on = argument in _PASSED_ON or f"-{argument}" in _PASSED_ON
        passed = next(arguments, None) if passes_on else None
        yield argument if passed is None else f"{argument}={passed}"


def _compile(flags: cli.Flags) -> int:
    if flags.dry_run:
        for step in plan(flags, Path() if flags.save_temps else Path("TMP")):
            print(step, file=sys.stderr)
        return 0
    with tempfile.TemporaryDirectory(prefix="sparsewave-") as scratch:
        steps = plan(flags, Path() if flags.save_temps else Path(scratch))
        for name in flags.inputs:
            Path(name).open("rb").close()
        for step in steps:
            if isinstance(step, Invoke):
                step.program.require()
        try:
            for step in steps:
                step.run()
        except CompileError as error:
            if error.position is None:
                raise
            print(error, file=sys.stderr)
            return cli.FAILURE
    return 0


if __name__ == "__main__":
    run()
