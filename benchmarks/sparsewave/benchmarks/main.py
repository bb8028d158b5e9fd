"""`sparsewave-bench`: times SparseWave beside the vendor's sparse library."""

import argparse
import importlib.util
import shlex
import sys
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import NoReturn, TypeVar

from numpy.typing import DTypeLike
from tqdm import tqdm

from sparsewave.benchmarks import families, measuring, once, suite, tables, ways_in
from sparsewave.benchmarks.case import Bench
from sparsewave.benchmarks.jobs import table
from sparsewave.benchmarks.jobs.job import Scene
from sparsewave.benchmarks.problem import Problem
from sparsewave.benchmarks.results import NO_PLAN, Results
from sparsewave.bundle.atomic_file import atomic_file
from sparsewave.bundle.errors import InputError, SparseWaveError
from sparsewave.runtime.devices import open_device
from sparsewave.runtime.matrices.values import value_type
from sparsewave.tools import cli
from sparsewave.tools.running.operations import OPERATIONS, ToolOperation
from sparsewave.tools.running.tuning import add_tuning_flags

_NAME = "sparsewave-bench"
Item = TypeVar("Item")


def main(argv: Sequence[str]) -> int:
    parser = cli.Parser(
        _NAME,
        "Checks and times SparseWave beside cuSPARSE or rocSPARSE, and prints a Markdown table. "
        "A filter takes a list with commas. A wrong result exits with status 1.",
    )
    parser.add_device_flags()

    def add_filter(flag: str, parse: Callable[[str], object], text: str) -> None:
        parser.add_argument(flag, type=_list_of(parse), action="extend", metavar="A,B", help=text)

    add_filter("--op", _one_of(OPERATIONS), f"{', '.join(OPERATIONS)} (default: all)")
    add_filter("--matrix", str, "names, shell patterns, synthetic or real (default: all)")
    add_filter(
        "--mapping",
        str,
        f"those of sparsewave-run, or {NO_PLAN}, pipeline or bundle (default: auto)",
    )
    add_filter("--format", _one_of(measuring.FORMATS), "the matrix's format (default: csr)")
    add_filter(
        "--width",
        cli.positive_integer,
        "dense columns (default: 8,32,47,128,256 for spmm, else 64)",
    )
    add_filter("--dtype", str, "types of the values and operands (default: float32)")
    add = parser.add_argument
    add("--matrices", metavar="FOLDER", help=f"real matrices (default: ${suite.FOLDER_VARIABLE})")
    add("--patterns", metavar="FOLDER", help="where to keep generated patterns for later runs")
    add(
        "--shrink",
        type=_shrink,
        default=1,
        metavar="N",
        help="make the synthetic matrices N times smaller, for a quick try",
    )
    add(
        "--jobs",
        nargs="?",
        const=[],
        type=_list_of(_one_of(table.JOBS)),
        metavar="A,B",
        help=f"time whole jobs, set-up included: {', '.join(table.JOBS)} (default: all)",
    )
    add_tuning_flags(parser, "add a column for the tuner's best schedule")
    add("--no-torch", action="store_true", help="leave out the torch.sparse column")
    add("--output", type=Path, metavar="FOLDER", help="where to write tables, CSV, JSON and plots")
    add("--from", dest="saved", type=Path, metavar="JSON", help="report saved results; run nothing")
    return parser.execute(lambda flags: _run(flags, shlex.join([_NAME, *argv])), argv)


def run() -> NoReturn:
    cli.exit_with(main)


def _run(flags: cli.Flags, command: str) -> None:
    if flags.jobs is not None:
        _run_jobs(flags)
        return
    if flags.saved is None:
        results = _measure(flags, command)
    elif any((flags.op, flags.matrix, flags.mapping, flags.format, flags.width, flags.dtype)):
        raise InputError("--from reports all that was saved, so it takes no filter")
    else:
        results = Results.read(flags.saved)
    print(tables.markdown(results), end="", flush=True)
    if flags.output is not None:
        _save(results, flags.output, with_json=flags.saved is None)
        _plot(results, flags.output)
    if failed := [row for row in results.measurements if row.failure]:
        count = f"{len(failed)} of {len(results.measurements)} cases failed"
        raise SparseWaveError(f"{count}; the first is {tables.line(failed[0])}")


def _run_jobs(flags: cli.Flags) -> None:
    others = flags.op, flags.mapping, flags.format, flags.width, flags.dtype, flags.tune
    if any((*others, flags.output, flags.saved)):
        raise InputError("--jobs takes only the flags that choose the device and the matrices")
    sources = suite.select(flags.matrix or (), flags.matrices)
    device = open_device(flags.device, flags.chip)
    table.report(flags.jobs, Scene(device, sources, flags.shrink, flags.patterns))


def _measure(flags: cli.Flags, command: str) -> Results:
    mappings = _mappings(flags)
    if flags.tune and not any("auto" in asked for asked in mappings.values()):
        raise InputError("tuning starts from the default schedule, so --mapping must include auto")
    kinds = list(_kinds([OPERATIONS[name] for name in mappings], flags.width))
    dtypes = list(dict.fromkeys(map(value_type, flags.dtype or ["float32"])))
    sources = suite.select(flags.matrix or (), flags.matrices)
    planned = len(dtypes) * len(sources) * sum(len(mappings[op.name]) for op, _ in kinds)

    bench = Bench(open_device(flags.device, flags.chip))
    with_torch = not flags.no_torch and measuring.torch_is_usable()
    results = measuring.begin(bench, command, planned, with_torch)
    if flags.output is not None:
        flags.output.mkdir(parents=True, exist_ok=True)

    with tqdm(total=planned, unit="case", desc="loading", disable=None) as progress:
        matrices = suite.load(sources, dtypes[0], flags.shrink, flags.patterns)
        for dtype in dtypes:
            for problem in _problems(matrices, dtype, kinds):
                progress.set_description(str(problem))
                asked = mappings[problem.operation.name]
                for row in measuring.measure(bench, problem, asked, with_torch, flags.tune):
                    results.measurements.append(row)
                    progress.write(tables.line(row), sys.stderr)
                    progress.update()
                if flags.output is not None:
                    _save(results, flags.output)
    return results


def _problems(
    matrices: Sequence[suite.SuiteMatrix],
    dtype: DTypeLike,
    kinds: Sequence[tuple[ToolOperation, int]],
) -> list[Problem]:
    """All of them before any is timed, since busy threads would disturb the timings."""
    typed = suite.in_parallel(lambda matrix: matrix.astype(dtype), matrices)
    cases = [(matrix, *kind) for kind in kinds for matrix in typed]
    return suite.in_parallel(lambda case: Problem.of(*case), cases)


def _mappings(flags: cli.Flags) -> dict[str, list[str]]:
    """For each chosen operation that has any of the chosen mappings, those."""
    known = {name: OPERATIONS[name].mappings for name in flags.op or OPERATIONS}
    known |= {name: (*known[name], NO_PLAN) for name in known if name in once.OPERATIONS}
    known |= {
        name: (*known[name], *ways_in.MAPPINGS) for name in known if name in ways_in.OPERATIONS
    }
    wanted = dict.fromkeys(flags.mapping or ["auto"])
    for mapping in wanted:
        if not any(mapping in names for names in known.values()):
            choices = "; ".join(f"{op} has {', '.join(names)}" for op, names in known.items())
            raise InputError(f"no operation has the mapping '{mapping}': {choices}")
    chosen = {op: [name for name in wanted if name in names] for op, names in known.items()}
    return {op: names for op, names in chosen.items() if names}


def _kinds(
    operations: Sequence[ToolOperation], widths: Sequence[int] | None
) -> Iterator[tuple[ToolOperation, int]]:
    wide = [operation for operation in operations if operation.widths]
    for width in widths or ():
        (wide or operations)[0].check_width(width)
    for operation in operations:
        for width in dict.fromkeys(widths or operation.widths) if operation.widths else (1,):
            yield operation, width


def _save(results: Results, folder: Path, with_json: bool = True) -> None:
    texts = {"results.md": tables.markdown(results), "results.csv": results.to_csv()}
    if with_json:
        texts["results.json"] = results.to_json()
    _write(folder, {name: text.encode(errors="replace") for name, text in texts.items()})


def _plot(results: Results, folder: Path) -> None:
    if importlib.util.find_spec("matplotlib") is None:
        warnings.warn("no plots: they need matplotlib, and --from draws them later", stacklevel=1)
    elif results.measurements:
        from sparsewave.benchmarks import plots

        _write(folder, plots.pictures(results))


def _write(folder: Path, files: dict[str, bytes]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, contents in files.items():
        with atomic_file(folder / name) as file:
            file.write(contents)


def _list_of(parse: Callable[[str], Item]) -> Callable[[str], list[Item]]:
    return lambda text: [parse(item) for item in text.split(",")]


def _one_of(names: Collection[str]) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text not in names:
            raise argparse.ArgumentTypeError(f"'{text}' is not one of {', '.join(names)}")
        return text

    return parse


def _shrink(text: str) -> int:
    if (factor := cli.positive_integer(text)) > families.MOST_SHRINK:
        raise argparse.ArgumentTypeError(f"at most {families.MOST_SHRINK}, not {factor}")
    return factor


if __name__ == "__main__":
    run()
