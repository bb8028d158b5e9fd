"""sparsewave-opt: runs passes over MLIR, as mlir-opt does."""

import argparse
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NoReturn

from sparsewave.bundle.errors import InputError
from sparsewave.compiler.dialect.syntax import bytecode, parse, print_module
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.context import new_context, registered_dialects
from sparsewave.compiler.ir.diagnostics import CompileError, Diagnostic
from sparsewave.compiler.ir.expectations import mismatches
from sparsewave.compiler.ir.options import TRUTH
from sparsewave.compiler.ir.source import SourceText
from sparsewave.compiler.pipelines import manager, reference, text
from sparsewave.compiler.pipelines.instrumentation import (
    IrPrinter,
    PassSelection,
    Timer,
    instrumented,
)
from sparsewave.compiler.workers import call_in_fork
from sparsewave.tools import cli
from sparsewave.tools.sources import read_source

_SPLIT_MARKER = "// -----"
_SWITCHES = {
    "--split-input-file": f"treat each part between '{_SPLIT_MARKER}' lines as a file of its own",
    "--verify-diagnostics": "check the diagnostics against the input's expected-* comments",
    "--allow-unregistered-dialect": "accept operations, types and attributes of unknown dialects",
    "--emit-bytecode": "write MLIR bytecode instead of text",
    "--mlir-print-debuginfo": "print locations",
    "--mlir-print-op-generic": "print operations in generic form",
    "--mlir-print-ir-before-all": "print the module to standard error before each pass",
    "--mlir-print-ir-after-all": "print the module to standard error after each pass",
    "--mlir-timing": "print the time that each pass took to standard error",
    "--show-dialects": "list the dialects and exit",
    "--dump-pass-pipeline": "print the pipeline to standard error",
    "--mlir-disable-threading": "has no effect: passes always run on one thread",
}


class _OptParser(cli.Parser):
    """Parses the flags of sparsewave-opt, and takes every one that it does not know for a pass."""

    def parse_args(self, argv: Sequence[str]) -> cli.Flags:
        ends = [*argv, "--"].index("--")
        is_pass = [at < ends and self._is_pass(argument) for at, argument in enumerate(argv)]
        others = (argument for at, argument in enumerate(argv) if not is_pass[at])
        flags: cli.Flags = super().parse_args(list(_without_truth_values(others)))
        flags.passes = [argument.lstrip("-") for at, argument in enumerate(argv) if is_pass[at]]
        return flags

    def _is_pass(self, argument: str) -> bool:
        name = argument.partition("=")[0]
        return bool(re.fullmatch(r"--?\w[\w-]*", name)) and name not in self._option_string_actions

    def format_help(self) -> str:
        return f"{super().format_help()}\n{reference.help_text()}\n"


def _without_truth_values(arguments: Iterable[str]) -> Iterator[str]:
    """Rewrites `--switch=true` and `--switch=false`, which LLVM's tools take, as plain switches."""
    for argument in arguments:
        name, _, value = argument.partition("=")
        truth = TRUTH.get(value.lower()) if name in _SWITCHES else None
        if truth is not False:
            yield name if truth else argument


def main(argv: Sequence[str]) -> int:
    parser = _OptParser(
        "sparsewave-opt",
        "Runs passes over MLIR, in the order of their flags, and prints the result.",
        usage="%(prog)s [options] [--PASS[='OPTION=VALUE ...']]... [FILE]",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("file", nargs="?", default="-", help="the input (default: standard input)")
    parser.add_argument("-o", "--o", dest="output", default="-", metavar="FILE", help="the output")
    parser.add_argument(
        "-p", "--pass-pipeline", metavar="TEXT", help="the passes, as 'builtin.module(a,b{x=1})'"
    )
    for switch, meaning in _SWITCHES.items():
        parser.add_argument(switch, action="store_true", help=meaning)
    for when in ("before", "after"):
        parser.add_argument(
            f"--mlir-print-ir-{when}",
            action="extend",
            type=lambda names: names.split(","),
            default=[],
            metavar="PASS,...",
            help=f"print the module to standard error {when} those passes",
        )
    return parser.execute(_optimize, argv)


def run() -> NoReturn:
    cli.exit_with(main)


def _optimize(flags: cli.Flags) -> int:
    if flags.show_dialects:
        print(f"Available Dialects: {','.join(sorted([*registered_dialects(), 'sparsewave']))}")
        return 0
    if flags.emit_bytecode and flags.split_input_file:
        raise InputError(
            "--emit-bytecode writes one module, so it cannot be used with --split-input-file"
        )
    with new_context():
        pipeline = _pipeline(flags)
        manager.check(pipeline)
        manager.check_names([*flags.mlir_print_ir_before, *flags.mlir_print_ir_after], pipeline)
    if flags.dump_pass_pipeline:
        _report(f"Pass Manager with {len(pipeline)} passes:\n{text.spell_pipeline(pipeline)}")

    outputs, failed = [], False
    for source in _sources(flags):
        try:
            output, diagnostics = call_in_fork(partial(_compile, source, pipeline, flags))
        except CompileError as crash:
            output, diagnostics = b"", list(crash.diagnostics)
        if flags.verify_diagnostics:
            diagnostics = mismatches(source, diagnostics)
        _report(*diagnostics)
        failed |= any(diagnostic.severity == "error" for diagnostic in diagnostics)
        outputs.append(output)
    # The parts that compiled are still shown, as by mlir-opt, but no file is left incomplete.
    if not failed or flags.output == "-":
        with cli.output_file(flags.output) as stream:
            stream.write(f"{_SPLIT_MARKER}\n".encode().join(outputs))
    return cli.FAILURE if failed else 0


def _pipeline(flags: cli.Flags) -> list[text.PipelineEntry]:
    if flags.pass_pipeline is None:
        parts = (flag.partition("=") for flag in flags.passes)
        return [manager.nested_as_needed(text.named_step(name, rest)) for name, _, rest in parts]
    if flags.passes:
        raise InputError(f"--pass-pipeline cannot be used with a pass flag: --{flags.passes[0]}")
    return text.parse_anchored_pipeline(flags.pass_pipeline)


def _sources(flags: cli.Flags) -> Iterator[SourceText]:
    whole = read_source(flags.file)
    marker = rf"{_SPLIT_MARKER}(?!-)(?=(?:[ \t].*)?\r?$).*"
    parts = re.split(marker, whole.text, flags=re.MULTILINE)
    line = 1
    for part in parts if flags.split_input_file else [whole.text]:
        yield SourceText(part, whole.name, line)
        line += part.count("\n")


def _compile(
    source: SourceText, pipeline: Sequence[text.PipelineEntry], flags: cli.Flags
) -> tuple[bytes, list[Diagnostic]]:
    """Runs the pipeline, and returns the output, which is empty after an error, and diagnostics."""
    diagnostics: list[Diagnostic] = []
    printer = IrPrinter(
        show=lambda heading, module: _report(heading, _printed(module, flags, verified=False)),
        before=PassSelection(flags.mlir_print_ir_before, flags.mlir_print_ir_before_all),
        after=PassSelection(flags.mlir_print_ir_after, flags.mlir_print_ir_after_all),
    )
    # A warning that waited for the end would be lost if a later pass crashed.
    with new_context(on_warning=diagnostics.append if flags.verify_diagnostics else _report):
        timer = Timer()
        try:
            with timer.timing("Parser"):
                module = parse(
                    source.text,
                    source.name,
                    first_line=source.first_line,
                    allow_unregistered=flags.allow_unregistered_dialect,
                )
            with instrumented(printer, timer):
                manager.run(pipeline, module)
            with timer.timing("Output"):
                if flags.emit_bytecode:
                    return bytecode.assemble(module), diagnostics
                return _printed(module, flags, verified=True).encode(), diagnostics
        except CompileError as error:
            return b"", [*diagnostics, *error.diagnostics]
        finally:
            if flags.mlir_timing:
                _report(timer.report())


def _printed(module: ir.Operation, flags: cli.Flags, *, verified: bool) -> str:
    generic, debug_info = flags.mlir_print_op_generic, flags.mlir_print_debuginfo
    printed = print_module(module, generic=generic, debug_info=debug_info, verified=verified)
    return printed.rstrip("\n") + "\n\n"


def _report(*messages: object) -> None:
    for message in messages:
        print(message, file=sys.stderr)


if __name__ == "__main__":
    run()
