"""`sparsewave-bundle`: writes and verifies the folders that the lrrt runtime loads."""

import sys
from collections.abc import Sequence
from functools import partial
from typing import NoReturn

from sparsewave.bundle.manifest.applications import APPLICATIONS, COMPUTE
from sparsewave.bundle.manifest.contents import Contents
from sparsewave.bundle.manifest.folder import check_vacant, read_bundle, write_bundle
from sparsewave.tools import cli

_BACKEND_FLAGS = {
    "features": (str, "LLVM's target features, separated by commas"),
    "abi-version": (cli.positive_integer, "the code object version: 500 or 600"),
    "rocm-path": (str, "the folder that holds llvm/bin/ld.lld"),
}


def main(argv: Sequence[str]) -> int:
    parser = cli.Parser(
        "sparsewave-bundle",
        "Compiles one computation on a CSR matrix, such as SpMM or sparse attention, to a folder "
        "of AMD code objects and a manifest, or verifies such a folder.",
    )
    add = parser.add_argument
    add("file", nargs="?", help="SparseWave, linalg or generic Torch MLIR; - for standard input")
    add("--verify", metavar="FOLDER", help="check a bundle, and write nothing")
    add("-o", "--output", metavar="FOLDER", help="the bundle to write: absent, or empty")
    add("--chip", help="the AMD chip, such as gfx1101 or gfx942")
    add(
        "--operation",
        choices=["auto", *dict.fromkeys(application.name for application in APPLICATIONS), COMPUTE],
        help="what the function to bundle must be (default: auto)",
    )
    add("--fused", action="store_true", default=None, help="write attention as one kernel")
    add(
        "--mapping",
        help="auto is the fastest (default: wave-per-row for SpMV, wave-per-row-tile for SpMM)",
    )
    add("--block-size", type=cli.positive_integer, help="threads in a block (default: 64)")
    add("--tile-size", type=cli.positive_integer, help="SpMM's columns to a wave (default: 4)")
    add("--wavefront-size", type=cli.positive_integer, help="32 or 64 (default: the chip's own)")
    add("--triple", help="amdgcn-amd-amdhsa, the only one that lrrt loads")
    for name, (type, meaning) in _BACKEND_FLAGS.items():
        add(f"--{name}", type=type, dest=name, metavar=name.upper(), help=meaning)
    add(
        *("--sparsewave-opt", "--sparsewave-pytorch-opt", "--llvm-readobj"),
        dest="ignored",
        metavar="PATH",
        help="accepted for builds that pass them, and ignored: this tool does their work itself",
    )
    return parser.execute(partial(_dispatch, parser), argv)


def run() -> NoReturn:
    cli.exit_with(main)


def _dispatch(parser: cli.Parser, flags: cli.Flags) -> int:
    given = {name for name, value in vars(flags).items() if value is not None}
    if "verify" not in given:
        for name in ("file", "chip", "output"):
            if not getattr(flags, name):
                parser.error(f"{_spelled(name)} is required")
        return _write(flags)
    if others := sorted(given - {"verify", "ignored"}):
        parser.error(f"--verify takes a folder alone, not {_spelled(others[0])}")
    contents = read_bundle(flags.verify)
    names = ", ".join(kernel.stage.name for kernel in contents.kernels)
    print(f"{flags.verify}: verified for {contents.chip}: {names}")
    return 0


def _spelled(name: str) -> str:
    return "an input file" if name == "file" else f"--{name.replace('_', '-')}"


def _write(flags: cli.Flags) -> int:
    # Imported late: a machine that only verifies need not have MLIR.
    from sparsewave.compiler import CompileError
    from sparsewave.compiler.dialect.syntax import parse
    from sparsewave.compiler.ir.context import new_context
    from sparsewave.compiler.workers import call_in_fork
    from sparsewave.tools.bundling.compilation import compile_bundle
    from sparsewave.tools.bundling.settings import DEFAULT_BLOCK_SIZE, Settings, amd_target
    from sparsewave.tools.sources import read_source

    settings = Settings(
        amd_target(flags.chip, flags.wavefront_size, flags.triple),
        block_size=flags.block_size or DEFAULT_BLOCK_SIZE,
        mapping=flags.mapping,
        tile_size=flags.tile_size,
        fused=bool(flags.fused),
        backend={name: value for name in _BACKEND_FLAGS if (value := getattr(flags, name))},
    )
    check_vacant(flags.output)
    source = read_source(flags.file)

    def compiled() -> Contents:
        with new_context():
            module = parse(source.text, source.name)
            return compile_bundle(module, flags.operation or "auto", settings)

    try:
        contents = call_in_fork(compiled)
    except CompileError as error:
        if error.position is None:
            raise
        print(error, file=sys.stderr)  # It starts with its place, as a compiler's do.
        return cli.FAILURE
    write_bundle(contents, flags.output)
    return 0


if __name__ == "__main__":
    run()
