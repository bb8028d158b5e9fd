"""Trains a PyG model on sampled mini-batches. Only the import of its layer is SparseWave's.

With no GPU it trains on a small graph on the emulator.
"""

import argparse

import torch
from torch import Tensor, nn
from torch_geometric.utils import stochastic_blockmodel_graph, subgraph

from sparsewave.torch.geometric import SAGEConv  # In place of torch_geometric.nn.

COMMUNITIES, FEATURES, BATCHES = 4, 16, 3


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = SAGEConv(FEATURES, FEATURES), SAGEConv(FEATURES, COMMUNITIES)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        return self.second(self.first(x, edge_index).relu(), edge_index)


def communities(size: int) -> tuple[Tensor, Tensor, Tensor]:
    """Returns edges that mostly stay in a community, features that hint at it, and the labels."""
    probabilities = ((1 + 29 * torch.eye(COMMUNITIES)) / size).clamp(max=1)
    labels = torch.arange(COMMUNITIES).repeat_interleave(size)
    features = torch.randn(len(labels), FEATURES) + nn.functional.one_hot(labels, FEATURES)
    return stochastic_blockmodel_graph([size] * COMMUNITIES, probabilities), features, labels


def main(argv: list[str] | None = None) -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=8000 if device == "cuda" else 100)
    parser.add_argument("--epochs", type=int, default=10)
    flags = parser.parse_args(argv)
    if flags.nodes < COMMUNITIES:
        parser.error(f"--nodes must be at least {COMMUNITIES}")

    torch.manual_seed(0)
    edge_index, x, labels = (t.to(device) for t in communities(flags.nodes // COMMUNITIES))
    network = Network().to(device)
    optimizer = torch.optim.Adam(network.parameters(), lr=0.03)

    print("epoch  loss")
    for epoch in range(1, flags.epochs + 1):
        losses = []
        for nodes in torch.randperm(len(x), device=device).chunk(BATCHES):
            edges, _ = subgraph(nodes, edge_index, relabel_nodes=True, num_nodes=len(x))
            loss = nn.functional.cross_entropy(network(x[nodes], edges), labels[nodes])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        print(f"{epoch:5}  {sum(losses) / len(losses):.6f}")


if __name__ == "__main__":
    main()
