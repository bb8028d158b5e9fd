"""Trains a two-layer graph network to find communities, on SparseWave and on `torch.sparse`.

With no GPU it trains on a small graph on the emulator.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor, nn

import sparsewave.torch as sw

COMMUNITIES, FEATURES, DEGREE = 4, 16, 8


class Network(nn.Module):
    def __init__(self, propagate: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.propagate = propagate
        self.first, self.second = nn.Linear(FEATURES, 32), nn.Linear(32, COMMUNITIES)

    def forward(self, x: Tensor) -> Tensor:
        hidden = self.propagate(self.first(x)).relu()
        return self.propagate(self.second(hidden))


def communities(nodes: int) -> tuple[Tensor, Tensor, Tensor]:
    """Edges that mostly stay in a community, features that hint at it, and the labels."""
    labels, targets = torch.arange(nodes) % COMMUNITIES, torch.arange(nodes).repeat(DEGREE)
    anywhere = torch.randint(nodes, targets.shape)
    at_home = (anywhere - labels[anywhere] + labels[targets]) % nodes
    sources = torch.where(torch.rand(targets.shape) < 0.8, at_home, anywhere)
    features = torch.randn(nodes, FEATURES) + nn.functional.one_hot(labels, FEATURES)
    return torch.stack([sources, targets]), features, labels


def losses(propagate: Callable[[Tensor], Tensor], x: Tensor, labels: Tensor) -> Iterator[float]:
    """Trains for as long as it is asked, always from the same weights."""
    torch.manual_seed(1)
    network = Network(propagate).to(x.device)
    optimizer = torch.optim.Adam(network.parameters(), lr=0.02)
    while True:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(network(x), labels)
        loss.backward()
        optimizer.step()
        yield loss.item()


def main(argv: list[str] | None = None) -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=100_000 if device == "cuda" else 100)
    parser.add_argument("--epochs", type=int, default=20)
    flags = parser.parse_args(argv)
    if flags.nodes < COMMUNITIES:
        parser.error(f"--nodes must be at least {COMMUNITIES}")

    torch.manual_seed(0)
    edge_index, x, labels = (tensor.to(device) for tensor in communities(flags.nodes))
    weights = torch.full((edge_index.size(1),), 1 / DEGREE, device=device)

    graph = sw.Graph.from_edge_index(edge_index, flags.nodes)
    ours = losses(partial(sw.spmm, graph, values=weights), x, labels)

    shape = (flags.nodes, flags.nodes)
    matrix = torch.sparse_coo_tensor(edge_index.flip(0), weights, shape, check_invariants=True)
    theirs = losses(partial(torch.sparse.mm, matrix.coalesce()), x, labels)

    print("epoch  SparseWave  torch.sparse")
    for epoch in range(1, flags.epochs + 1):
        print(f"{epoch:5}  {next(ours):10.6f}  {next(theirs):12.6f}")


if __name__ == "__main__":
    main()
