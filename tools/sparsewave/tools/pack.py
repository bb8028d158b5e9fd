"""`sparsewave-pack`: compiles kernels ahead of time, for a machine that has no MLIR."""

import json
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import NoReturn

from tqdm import tqdm

from sparsewave.bundle.chips import Target
from sparsewave.bundle.errors import InputError
from sparsewave.bundle.pack import Pack, PackError, encode_pack
from sparsewave.bundle.request import Request
from sparsewave.runtime.operations import catalog
from sparsewave.runtime.tuning import candidates
from sparsewave.sparse import linalg  # noqa: F401 (It declares the solvers' routines.)
from sparsewave.sparse.compilation import compiling_source
from sparsewave.tools import cli
from sparsewave.tools.upgrading import upgraded, upgraded_pack


def main(argv: Sequence[str]) -> int:
    parser = cli.Parser(
        "sparsewave-pack",
        "Compiles every kernel that the runtime uses by default into one file. "
        "Set SPARSEWAVE_KERNEL_PACK to that file on a machine that has no MLIR.",
    )
    parser.add_argument(
        "--chip",
        action="append",
        default=[],
        help="the chip to compile for, such as gfx942 or sm_90; may come more than once",
    )
    parser.add_argument(
        "--requests",
        action="append",
        default=[],
        metavar="FILE",
        help="more kernels, one a line, as the error for a missing kernel prints them",
    )
    parser.add_argument(
        "--upgrade",
        action="append",
        default=[],
        metavar="OLD",
        help="kernels for all that a pack of an earlier SparseWave served; may come more than once",
    )
    parser.add_argument(
        "--candidates", action="store_true", help="add every kernel that the tuner may try"
    )
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help="the pack to write")
    return parser.execute(_pack, argv)


def run() -> NoReturn:
    cli.exit_with(main)


def _pack(flags: cli.Flags) -> None:
    if not (flags.chip or flags.upgrade or flags.requests):
        raise InputError("give --chip, --upgrade or --requests")
    requests = [request for path in flags.requests for request in _read_requests(Path(path))]
    for path in flags.upgrade:
        requests += _upgraded_pack(Pack(Path(path)))
    for target in map(Target.of, flags.chip):
        requests += catalog.defaults(target)
        for operation, value in (
            product(catalog.TUNABLE, catalog.PACKED_VALUES) if flags.candidates else ()
        ):
            requests += catalog.of(operation, value, "i32", target, candidates.catalog)
    requests = list(dict.fromkeys(requests))
    programs = compiling_source().programs(requests)
    with (
        cli.output_file(flags.output) as file,
        tqdm(programs, total=len(requests), unit="kernel", mininterval=1) as progress,
    ):
        file.write(encode_pack(dict(zip(requests, progress, strict=True))))


def _upgraded_pack(pack: Pack) -> list[Request]:
    requests = pack.requests()
    try:
        return upgraded_pack(requests)
    except (KeyError, TypeError, ValueError) as error:
        raise PackError(
            f"the kernel pack {pack.path} has a request that no release made: {error}"
        ) from None


def _read_requests(path: Path) -> Iterator[Request]:
    for number, line in enumerate(cli.read_input(str(path)).splitlines(), start=1):
        if not line.strip():
            continue
        try:
            request = Request.from_json(json.loads(line))
            hash(request)  # Which visits every field, so that a bad one is reported with its line.
            yield from upgraded(request)
        except KeyError as error:
            raise InputError(f"{path}:{number}: the request lacks {error}") from None
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            raise InputError(f"{path}:{number}: not a kernel request: {error}") from None


if __name__ == "__main__":
    run()
