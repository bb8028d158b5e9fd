"""Times forward and backward passes of `sparsewave.torch` beside PyTorch's own.

python -m sparsewave.benchmarks.training --matrix rmat20
"""

import statistics
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch._dynamo.exc import BackendCompilerFailed

import sparsewave.torch as sw
from sparsewave.benchmarks import suite
from sparsewave.benchmarks.peers.pytorch_training import Prepared, csr_tensor
from sparsewave.runtime.matrices.csr import Csr
from sparsewave.runtime.tuning.samples import WrongResultError
from sparsewave.tools import cli

_RUNS = 11
_TOLERANCE = 1e-3
"""For the norm of a difference from the first contender's result, over that result's norm."""

Forward = Callable[..., Tensor]
Step = Callable[[], list[Tensor]]
_Makers = Mapping[str, Callable[[], Forward]]
"""What sets each contender up, so that its memory is counted from then on."""


class Cost(NamedTuple):
    seconds: float
    peak_bytes: int
    """Beyond the dense operands: the pattern, its plans, results and temporaries."""


def main(argv: Sequence[str]) -> int:
    parser = cli.Parser(
        "python -m sparsewave.benchmarks.training",
        "Checks and times forward and backward passes in float32, and prints a Markdown table. "
        "Without a GPU it only checks them, on the emulator, which needs a large --shrink.",
    )
    add, number = parser.add_argument, cli.positive_integer
    add("--matrix", default="rmat20", help="as for sparsewave-bench (default: rmat20)")
    add("--width", type=number, default=64, help="features of a node (default: 64)")
    add("--shrink", type=number, default=1, help="make a synthetic graph that many times smaller")
    return parser.execute(partial(print_tables, _rows), argv)


def print_tables(
    rows: Callable[[Csr, int, torch.device], Iterator[tuple[str, ...]]], flags: cli.Flags
) -> None:
    warnings.filterwarnings("ignore", "Sparse")  # PyTorch says that CSR tensors are in beta.
    place = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    product = torch.cuda.get_device_name() if place.type == "cuda" else "the emulator"
    # The BLAS library keeps a workspace for each pass, which is not the first contender's memory.
    square = torch.ones(8, 8, device=place, requires_grad=True)
    torch.nn.functional.linear(square, square, square[0]).sum().backward()
    for matrix in suite.load(suite.select([flags.matrix]), shrink=flags.shrink):
        print(f"{matrix.name}, {matrix.csr.nnz:,} edges, width {flags.width}, on {product}")
        print(f"PyTorch {torch.__version__}\n")
        print("| Forward and backward | By | ms | Against the first | Peak MB |")
        print("| --- | --- | ---: | ---: | ---: |")
        for row in rows(matrix.csr, flags.width, place):
            print(f"| {' | '.join(row)} |", flush=True)
        print()


def _rows(csr: Csr, width: int, place: torch.device) -> Iterator[tuple[str, ...]]:
    graph = sw.Graph.from_sparse(csr_tensor(csr, torch.device("cpu")))

    def weighted(spmm: Forward) -> Forward:
        return partial(spmm, values=torch.tensor(csr.values, device=place))

    layers: _Makers = {
        "sparsewave.torch": lambda: weighted(partial(sw.spmm, graph)),
        "torch.sparse.mm": lambda: partial(torch.sparse.mm, csr_tensor(csr, place)),
        "torch.sparse, transpose kept": lambda: weighted(Prepared(csr, place).spmm),
    }
    attentions: _Makers = {
        "sparsewave.torch": lambda: partial(sw.attention, graph),
        "torch.sparse composed, transpose kept": lambda: Prepared(csr, place).attention,
    }
    torch.manual_seed(0)
    rows, columns = csr.shape
    gradient, query, key, value = (
        torch.randn(height, width, device=place) for height in (rows, rows, columns, columns)
    )
    for work, makers, operands in (
        ("SpMM", layers, [value]),
        ("Attention", attentions, [query, key, value]),
    ):
        steps = {name: partial(both_passes, m, operands, gradient) for name, m in makers.items()}
        yield from compare(work, steps, place)


def both_passes(make: Callable[[], Forward], operands: list[Tensor], gradient: Tensor) -> Step:
    """Sets a contender up, and returns what gives its result and the operands' gradients."""
    forward, operands = make(), [operand.requires_grad_() for operand in operands]

    def step() -> list[Tensor]:
        result = forward(*operands)
        return [result.detach(), *torch.autograd.grad(result, operands, gradient)]

    return step


def compare(
    work: str, makers: Mapping[str, Callable[[], Step]], place: torch.device
) -> Iterator[tuple[str, ...]]:
    """Checks each contender against the first, and yields its row of the table."""
    first: list[Tensor] = []
    first_seconds = 0.0
    for name, make in makers.items():
        held = torch.cuda.memory_allocated() if place.type == "cuda" else 0
        enqueue = make()
        try:
            outcome = _measure(enqueue, held) if place.type == "cuda" else None
        except BackendCompilerFailed:
            yield work, name, "does not compile", "-", "-"
            continue
        results = enqueue()
        first = first or results
        _check(f"{work} by {name}", results, first)
        del enqueue, results
        if outcome is None:
            yield work, name, "-", "-", "-"
            continue
        seconds, peak_bytes = outcome
        first_seconds = first_seconds or seconds
        ratio = seconds / first_seconds
        yield work, name, f"{seconds * 1e3:.2f}", f"{ratio:.2f}x", f"{peak_bytes / 1e6:.0f}"


def _check(name: str, results: list[Tensor], expected: list[Tensor]) -> None:
    for found, wanted in zip(results, expected, strict=True):
        if not (distance := (found - wanted).norm()) <= _TOLERANCE * wanted.norm():
            raise WrongResultError(f"{name} is {distance / wanted.norm():.2g} from the first")


def _measure(enqueue: Callable[[], object], held: int) -> Cost:
    """By the wall clock, so that the host's share counts too."""

    def seconds() -> float:
        torch.cuda.synchronize()
        start = time.perf_counter()
        enqueue()
        torch.cuda.synchronize()
        return time.perf_counter() - start

    seconds()  # The first call plans.
    torch.cuda.reset_peak_memory_stats()
    median = statistics.median(seconds() for _ in range(_RUNS))
    return Cost(median, torch.cuda.max_memory_allocated() - held)


if __name__ == "__main__":
    cli.exit_with(main)
