"""`sparsewave-exec`: runs a lowered MLIR program, as `mlir-runner` does."""

import sys
from collections.abc import Sequence
from typing import NoReturn

from sparsewave.compiler.ir.diagnostics import CompileError
from sparsewave.runner import ENTRY_RESULTS, ExecutionSettings, run_program
from sparsewave.tools import cli
from sparsewave.tools.sources import read_source


def main(argv: Sequence[str]) -> int:
    parser = cli.Parser(
        "sparsewave-exec",
        "Runs the output of a SparseWave pipeline: its host code on this machine, "
        "and its kernels on a GPU or the emulator.",
    )
    parser.add_argument("file", nargs="?", default="-", help="the program (default: stdin)")
    parser.add_argument(
        "-e", dest="entry_point", default="main", metavar="FUNCTION", help="(default: main)"
    )
    parser.add_argument(
        "--entry-point-result",
        choices=ENTRY_RESULTS,
        help="what the function must return; a result is printed (default: any of these)",
    )
    parser.add_argument(
        "--shared-libs",
        action="extend",
        type=lambda paths: [path for path in paths.split(",") if path],
        default=[],
        metavar="PATH,...",
        help="libraries that the program calls; may come more than once; MLIR's own are built in, "
        "and need not exist",
    )
    for level in range(4):
        parser.add_argument(
            f"--O{level}",
            dest="opt_level",
            action="store_const",
            const=level,
            default=0,
            help=f"optimize the host code at level {level} (default: 0)",
        )
    parser.add_device_flags()
    return parser.execute(_execute, argv)


def _execute(flags: cli.Flags) -> int:
    source = read_source(flags.file)
    settings = ExecutionSettings(
        entry_point=flags.entry_point,
        entry_result=flags.entry_point_result,
        shared_libraries=flags.shared_libs,
        opt_level=flags.opt_level,
        device=flags.device,
        chip=flags.chip,
    )
    try:
        return run_program(source.text, source.name, settings)
    except CompileError as error:
        if error.position is None:
            raise
        print(error, file=sys.stderr)
        return cli.FAILURE


def run() -> NoReturn:
    cli.exit_with(main)


if __name__ == "__main__":
    run()
