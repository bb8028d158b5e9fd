"""What every tool shares: how it parses flags, writes files and ends.

A tool is a module with two entry points:

    def main(argv: Sequence[str]) -> int:
        parser = cli.Parser("sparsewave-example", "Does one thing.")
        parser.add_argument("file")
        return parser.execute(_do_one_thing, argv)

    def run() -> NoReturn:
        cli.exit_with(main)
"""

import argparse
import contextlib
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NoReturn

from absl.flags import argparse_flags

from sparsewave.bundle.atomic_file import atomic_file
from sparsewave.bundle.errors import InputError, SparseWaveError
from sparsewave.bundle.version import VERSION

Flags = argparse.Namespace

FAILURE = 1
USAGE_ERROR = 2
MAX_INPUT_BYTES = 256 << 20
_KILLED_BY = 128
"""A shell reports a signal as this plus the signal's number."""


class Parser(argparse_flags.ArgumentParser):  # type: ignore[misc]
    """One tool's flags, each taken with one dash or two. None is global, so tools can mix."""

    def __init__(self, prog: str, description: str, **options: Any) -> None:
        super().__init__(
            prog=prog,
            description=description,
            inherited_absl_flags=None,
            add_help=False,
            allow_abbrev=False,
            **options,
        )
        self.add_argument("-h", "--help", action="help", help="show this help and exit")
        self.add_argument("--version", action="version")

    @property
    def version(self) -> str:
        """Returns what `--version` prints. The toolchain is loaded only then."""
        try:
            from sparsewave.compiler.ir.bindings import TOOLCHAIN
        except ImportError as error:
            return f"{self.prog} {VERSION} (no compiler: {error})"
        return f"{self.prog} {VERSION} (MLIR {TOOLCHAIN.llvm_version} from {TOOLCHAIN.project})"

    def add_device_flags(self) -> None:
        """Adds `--device` and `--chip`, the two arguments of `open_device`."""
        self.add_argument(
            "--device",
            default="auto",
            metavar="auto|hip|cuda|opencl|emulator",
            help="where kernels run; hip:N, cuda:N or opencl:N picks a card (default: auto, which "
            "takes HIP, then CUDA, then the emulator)",
        )
        self.add_argument("--chip", help="the chip to emulate, or that the GPU must be")

    def execute(self, action: Callable[[Flags], int | None], argv: Sequence[str]) -> int:
        """Runs `action` on the flags in `argv`, which has no program name, and returns the status.

        A warning, or a failure of the input or the machine, becomes one line on standard error.
        """
        try:
            # Bazel starts a tool in its runfiles, and says here where the user stands.
            folder = os.environ.get("BUILD_WORKING_DIRECTORY")
            with contextlib.chdir(folder) if folder else contextlib.nullcontext():
                status = self._parse_and_call(action, argv)
            sys.stdout.flush()
            return status
        except SparseWaveError as error:
            return self._fail(str(error))
        except BrokenPipeError:
            return self._fail("the reader closed the output pipe", _KILLED_BY + signal.SIGPIPE)
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            return self._fail(f"{place}{error.strerror or error}")
        except MemoryError as error:
            return self._fail(f"out of memory: {error}".removesuffix(": "))
        except KeyboardInterrupt:
            return self._fail("interrupted", _KILLED_BY + signal.SIGINT)

    def error(self, message: str) -> NoReturn:
        sys.exit(self._fail(f"{message} (see --help)", USAGE_ERROR))

    def _parse_and_call(self, action: Callable[[Flags], int | None], argv: Sequence[str]) -> int:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_: self._say(f"warning: {message}")
                return action(self.parse_args(list(self._with_two_dashes(argv)))) or 0
        except SystemExit as request:  # From --help, --version or `error`.
            return int(request.code or 0)

    def _with_two_dashes(self, argv: Sequence[str]) -> Iterator[str]:
        arguments = iter(argv)
        for argument in arguments:
            name = argument.partition("=")[0]
            is_long_flag = name.startswith("-") and f"-{name}" in self._option_string_actions
            yield f"-{argument}" if is_long_flag else argument
            if argument == "--":
                yield from arguments

    def _fail(self, message: str, status: int = FAILURE) -> int:
        self._say(f"error: {message}")
        return status

    def _say(self, message: str) -> None:
        with contextlib.suppress(OSError):
            print(f"{self.prog}: {message}", file=sys.stderr)


def exit_with(main: Callable[[Sequence[str]], int]) -> NoReturn:
    """Runs a tool's `main` as the whole process."""
    status = main(sys.argv[1:])
    try:
        sys.stdout.flush()
    except OSError:
        # Already reported. Python would flush once more on its way out, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(status)


def positive_integer(text: str) -> int:
    """Parses a positive integer, as a `type` for `add_argument`."""
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a positive integer, not '{text}'")
    return int(text)


def read_input(path: str) -> bytes:
    """Returns the contents of `path`, or of standard input for `-`."""
    with contextlib.nullcontext(sys.stdin.buffer) if path == "-" else Path(path).open("rb") as file:
        data = file.read(MAX_INPUT_BYTES + 1)
    if len(data) > MAX_INPUT_BYTES:
        name = "standard input" if path == "-" else path
        raise InputError(f"{name} is larger than the limit of {MAX_INPUT_BYTES >> 20} MiB")
    return data


@contextlib.contextmanager
def output_file(path: str) -> Iterator[BinaryIO]:
    """Yields a stream to `path`, or to standard output for `-`.

    An error leaves a file as it was.
    """
    file = Path(path)
    if path == "-":
        sys.stdout.flush()
        yield sys.stdout.buffer
    elif path.endswith(os.sep):
        raise InputError(f"'{path}' names a folder, not a file")
    elif file.exists() and not (file.is_file() and os.access(file, os.W_OK)):
        # A device or a pipe must not be replaced. For anything else, opening says what is wrong.
        with file.open("wb") as stream:
            yield stream
    else:
        with atomic_file(path) as stream:
            yield stream
