"""The flags that turn the tuner on."""

from sparsewave.runtime.tuning.tuner import EXHAUSTIVE
from sparsewave.tools import cli


def add_tuning_flags(parser: cli.Parser, purpose: str) -> None:
    """`flags.tune` becomes what Python's `tune` takes."""
    parser.add_argument("--tune", action="store_true", help=purpose)
    parser.add_argument(
        "--tune-exhaustive",
        dest="tune",
        action="store_const",
        const=EXHAUSTIVE,
        help="the same, also measuring the candidates that run out of registers",
    )
