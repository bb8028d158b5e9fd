"""`sparsewave-run`: compiles an operation, runs it on a matrix file, and checks and times it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from sparsewave.bundle.errors import InputError, SparseWaveError
from sparsewave.runtime.devices import open_device
from sparsewave.runtime.matrices.market import read_matrix
from sparsewave.runtime.matrices.values import VALUE_TYPES, value_type
from sparsewave.tools import cli
from sparsewave.tools.running import operands, report
from sparsewave.tools.running.operations import SPMV
from sparsewave.tools.running.trial import run_trial


def main(argv: Sequence[str]) -> int:
    parser = cli.Parser(
        "sparsewave-run",
        "Compiles y = A x for the matrix A, runs it, checks it against float64, and times it on a "
        "GPU. A wrong result exits with status 1.",
    )
    add = parser.add_argument
    add("matrix", metavar="MATRIX", help="a Matrix Market file, which may be compressed")
    parser.add_device_flags()
    add(
        "--mapping",
        default="auto",
        choices=SPMV.mappings,
        metavar="NAME",
        help="how threads share the work: %(choices)s (default: auto, the planner's choice)",
    )
    add("--block-size", type=cli.positive_integer, metavar="N", help="threads in a block")
    add(
        "--dtype",
        default="float32",
        metavar="TYPE",
        help=f"the type of A, x and y: {', '.join(VALUE_TYPES)} (default: float32)",
    )
    add("--input", metavar="x.npy", help="the vector x (default: random, the same every time)")
    add("--output", metavar="y.npy", help="where to write y, if it is right")
    add("--json", action="store_true", help="print the report as one JSON object")
    return parser.execute(_run, argv)


def run() -> NoReturn:
    cli.exit_with(main)


def _run(flags: cli.Flags) -> None:
    dtype = value_type(flags.dtype)
    if flags.output is not None:
        _check_output(flags.output, flags.matrix)
    matrix = read_matrix(flags.matrix, dtype)
    inputs = {
        name: operands.draw(name, shape, dtype)
        if flags.input is None
        else operands.load(flags.input, name, shape, dtype)
        for name, shape in SPMV.input_shapes(matrix).items()
    }
    device = open_device(flags.device, flags.chip)
    trial = run_trial(SPMV, matrix, inputs, device, flags.mapping, flags.block_size)

    if flags.output is not None and trial.comparison.is_right:
        operands.save(flags.output, trial.result)
    print((report.as_json if flags.json else report.as_text)(flags.matrix, trial), flush=True)
    if not trial.comparison.is_right:
        unwritten = "" if flags.output is None else f"; {flags.output} was not written"
        raise SparseWaveError(f"wrong result: {trial.comparison}{unwritten}")


def _check_output(path: str, matrix: str) -> None:
    """Before the work, which may be long."""
    output = Path(path)
    if path == "-":
        raise InputError("--output needs a file, since the report goes to standard output")
    if output.is_dir() or path.endswith(os.sep):
        raise InputError(f"--output needs a file, but '{path}' names a folder")
    if not output.parent.is_dir():
        raise InputError(f"cannot write {path}: the folder {output.parent} does not exist")
    if output.exists() and output.samefile(matrix):
        raise InputError(f"--output {path} would overwrite the matrix")


if __name__ == "__main__":
    run()
