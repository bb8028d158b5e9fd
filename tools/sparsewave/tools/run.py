"""`sparsewave-run`: compiles an operation, runs it on a matrix file, and checks and times it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from sparsewave.bundle.errors import InputError, SparseWaveError
from sparsewave.runtime.devices import open_device
from sparsewave.runtime.io import FORMATS, read_matrix
from sparsewave.runtime.matrices.values import VALUE_TYPES, value_type
from sparsewave.runtime.tuning.samples import draw
from sparsewave.tools import cli
from sparsewave.tools.running import operands, report
from sparsewave.tools.running.operations import OPERATIONS, RunOptions, ToolOperation
from sparsewave.tools.running.trial import run_trial
from sparsewave.tools.running.tuning import add_tuning_flags

_DEFAULT_WIDTH = 64


def main(argv: Sequence[str]) -> int:
    parser = cli.Parser(
        "sparsewave-run",
        "Compiles an operation for the matrix A, runs it, checks it against float64, and times it "
        "on a GPU. A wrong result exits with status 1.",
    )
    add = parser.add_argument
    add("matrix", metavar="MATRIX", help="a Matrix Market, .npz, Harwell-Boeing or .smtx file")
    add("--format", choices=FORMATS, help="edges for an edge list (default: as the contents show)")
    parser.add_device_flags()
    add("--op", default="spmv", choices=OPERATIONS, help="what to compute (default: spmv, y = A x)")
    add(
        "--width",
        type=cli.positive_integer,
        metavar="N",
        help=f"columns of the dense operands, for all but spmv (default: as --input has, "
        f"or {_DEFAULT_WIDTH})",
    )
    mappings = (mapping for operation in OPERATIONS.values() for mapping in operation.mappings)
    add(
        "--mapping",
        default="auto",
        choices=list(dict.fromkeys(mappings)),
        metavar="NAME",
        help="how threads share the work: %(choices)s (default: auto, the planner's choice)",
    )
    add("--block-size", type=cli.positive_integer, metavar="N", help="threads in a block")
    add_tuning_flags(parser, "measure the planner's candidates, and use and remember the fastest")
    add(
        "--dtype",
        default="float32",
        metavar="TYPE",
        help=f"the type of A and the dense operands: {', '.join(VALUE_TYPES)} (default: float32)",
    )
    add(
        "--input",
        action="append",
        metavar="x.npy",
        help="a dense input as .npy, .mtx or text, given once for each (default: random, the "
        "same every time)",
    )
    add("--output", metavar="y.npy", help="where to write the result, if it is right")
    add("--json", action="store_true", help="print the report as one JSON object")
    return parser.execute(_run, argv)


def run() -> NoReturn:
    cli.exit_with(main)


def _run(flags: cli.Flags) -> None:
    operation, dtype = OPERATIONS[flags.op], value_type(flags.dtype)
    options = _options(operation, flags)
    if flags.output is not None:
        _check_output(flags.output, flags.matrix)
    matrix = read_matrix(flags.matrix, dtype, flags.format)
    files = [(path, operands.load(path)) for path in flags.input or ()]
    if files and operation.widths and flags.width is None:
        options = options._replace(width=operands.width_of(*files[0]))
        operation.check_width(options.width)
    inputs = _inputs(operation.input_shapes(matrix, options.width), files, dtype)
    device = open_device(flags.device, flags.chip)
    trial = run_trial(operation, matrix, inputs, device, options, flags.tune)

    if flags.output is not None and trial.comparison.is_right:
        operands.save(flags.output, trial.result.reshape(_without_heads(trial.result.shape)))
    print((report.as_json if flags.json else report.as_text)(flags.matrix, trial), flush=True)
    if not trial.comparison.is_right:
        unwritten = "" if flags.output is None else f"; {flags.output} was not written"
        raise SparseWaveError(f"wrong result: {trial.comparison}{unwritten}")


def _options(operation: ToolOperation, flags: cli.Flags) -> RunOptions:
    name, mappings = operation.name, operation.mappings
    if flags.width is not None:
        operation.check_width(flags.width)
    if flags.mapping not in mappings:
        raise InputError(f"{name} has no mapping '{flags.mapping}', only {', '.join(mappings)}")
    if flags.block_size is not None and len(mappings) == 1:
        raise InputError(f"{name} takes no --block-size: its planner chooses one")
    if flags.tune and (flags.mapping != "auto" or flags.block_size is not None):
        raise InputError("--tune chooses the schedule, so it takes no --mapping or --block-size")
    if flags.input is not None and len(flags.input) != len(operation.inputs):
        wanted = ", ".join(operation.inputs)
        raise InputError(f"{name} takes one --input for each of {wanted}, not {len(flags.input)}")
    width = flags.width or (_DEFAULT_WIDTH if operation.widths else 1)
    return RunOptions(width, flags.mapping, flags.block_size)


def _inputs(
    shapes: dict[str, tuple[int, ...]],
    files: Sequence[tuple[str, NDArray[Any]]],
    dtype: np.dtype[Any],
) -> dict[str, NDArray[Any]]:
    if not files:
        return {name: draw(name, shape, dtype) for name, shape in shapes.items()}
    return {
        name: operands.fitted(*file, name, _without_heads(shape), dtype).reshape(shape)
        for file, (name, shape) in zip(files, shapes.items(), strict=True)
    }


def _without_heads(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Attention has one head here, and files leave out its axis."""
    return shape[::2] if len(shape) == 3 else shape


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
