"""Times the layers of `sparsewave.torch.geometric` beside PyG's three ways to run its own.

python -m sparsewave.benchmarks.layers
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
import torch_geometric
from torch import Tensor

import sparsewave.torch as sw
from sparsewave.benchmarks.training import Forward, Step, both_passes, compare, print_tables
from sparsewave.runtime.matrices.csr import Csr
from sparsewave.runtime.matrices.structure import expand_offsets
from sparsewave.tools import cli
from sparsewave.torch import geometric

_HEADS = 8
_BATCHES, _SHARE_OF_NODES = 8, 4
"""An epoch has so many batches, each of the edges among one in so many nodes."""


class _Contender(NamedTuple):
    layer: Forward
    prepare: Callable[[Tensor, int], Any]
    """Turns an `edge_index` over so many nodes into what the layer takes."""


def main(argv: Sequence[str]) -> int:
    parser = cli.Parser(
        "python -m sparsewave.benchmarks.layers",
        "Checks and times each layer's forward and backward pass in float32, on a graph that it "
        "has seen and over an epoch of new ones, and prints a Markdown table. Without a GPU it "
        "only checks them, on the emulator, which needs a large --shrink.",
    )
    add, number = parser.add_argument, cli.positive_integer
    add("--matrix", default="rmat20", help="as for sparsewave-bench (default: rmat20)")
    add("--width", type=number, default=128, help=f"features, in {_HEADS} heads (default: 128)")
    add("--shrink", type=number, default=4, help="divides a synthetic graph's size (default: 4)")
    add("--layer", action="append", choices=geometric.__all__, help="(default: all)")

    def run(flags: cli.Flags) -> None:
        print_tables(partial(_rows, flags.layer or geometric.__all__), flags)

    return parser.execute(run, argv)


def _rows(names: list[str], csr: Csr, width: int, place: torch.device) -> Iterator[tuple[str, ...]]:
    torch.manual_seed(0)
    nodes = max(csr.shape)
    sources, targets = (torch.tensor(a).long() for a in (csr.columns, expand_offsets(csr.offsets)))
    # PyG treats self-loops in one way in an adjacency, and in another in an edge_index.
    edge_index = torch.stack([sources, targets])[:, sources != targets].to(place)
    edge_index = torch_geometric.utils.to_undirected(edge_index, num_nodes=nodes)
    x = torch.randn(nodes, width, device=place)
    samples = [torch.randperm(nodes)[: nodes // _SHARE_OF_NODES + 1] for _ in range(_BATCHES)]
    subgraph = partial(torch_geometric.utils.subgraph, relabel_nodes=True, num_nodes=nodes)
    batches = [(x[own], subgraph(own.to(place), edge_index)[0]) for own in samples]
    for name in names:
        gradient = torch.randn(nodes, _features(name, width), device=place)
        parameters, contenders = _contenders(name, width, place, is_kept=True)
        operands = [x.detach(), *parameters]
        makers = {
            way: partial(both_passes, partial(_bound, each, edge_index, nodes), operands, gradient)
            for way, each in contenders.items()
        }
        yield from compare(name, makers, place)
        parameters, contenders = _contenders(name, width, place, is_kept=False)
        epochs = {
            way: partial(_epoch, each, batches, parameters) for way, each in contenders.items()
        }
        yield from compare(f"{name}, an epoch", epochs, place)


def _contenders(
    name: str, width: int, place: torch.device, is_kept: bool
) -> tuple[list[Tensor], dict[str, _Contender]]:
    """Returns the parameters, which all share, and each way to run the layer."""
    heads = 1 if name in ("GCNConv", "SAGEConv") else _HEADS
    options: dict[str, Any] = {"heads": heads} if heads > 1 else {}
    options |= {"cached": is_kept} if name == "GCNConv" else {}

    def made(library: Any) -> Any:
        return getattr(library, name)(width, _features(name, width) // heads, **options).to(place)

    shared = made(torch_geometric.nn).state_dict(keep_vars=True)

    def layer(library: Any) -> Any:
        module = made(library)
        module.load_state_dict(shared, assign=True)
        return module

    torch.compiler.reset()
    backend = "inductor" if place.type == "cuda" else "eager"
    compiled = torch.compile(layer(torch_geometric.nn), backend=backend, dynamic=not is_kept)
    as_graph = partial(sw.Graph.from_edge_index, plan=is_kept)
    contenders = {
        "sparsewave.torch": _Contender(layer(geometric), lambda edges, _: edges.clone()),
        f"sparsewave.torch, on a Graph with plan={is_kept}": _Contender(layer(geometric), as_graph),
        "PyG": _Contender(layer(torch_geometric.nn), lambda edges, _: edges.clone()),
        "PyG, compiled": _Contender(compiled, lambda edges, _: edges.clone()),
        "PyG, on a CSR adjacency": _Contender(layer(torch_geometric.nn), _adjacency),
    }
    # A softmax ignores the keys' bias, so its gradient is only rounding error.
    return [tensor for key, tensor in shared.items() if key != "lin_key.bias"], contenders


def _features(name: str, width: int) -> int:
    return width if name in ("GCNConv", "SAGEConv") else max(width // _HEADS, 1) * _HEADS


def _adjacency(edge_index: Tensor, nodes: int) -> Tensor:
    return torch_geometric.utils.to_torch_csr_tensor(edge_index.flip(0), size=nodes)


def _bound(contender: _Contender, edge_index: Tensor, nodes: int) -> Forward:
    edges = contender.prepare(edge_index, nodes)
    return lambda x, *_: contender.layer(x, edges)


def _epoch(
    contender: _Contender, batches: list[tuple[Tensor, Tensor]], parameters: list[Tensor]
) -> Step:
    """Returns what takes the gradients of each batch, whose edges the contender has never seen."""

    def step() -> list[Tensor]:
        gradients = []
        for x, edge_index in batches:
            loss = contender.layer(x, contender.prepare(edge_index, len(x))).square().mean()
            gradients += torch.autograd.grad(loss, parameters)
        return gradients

    return step


if __name__ == "__main__":
    cli.exit_with(main)
