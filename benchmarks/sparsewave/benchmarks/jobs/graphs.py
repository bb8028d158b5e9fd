"""A training step on a graph that was just sampled."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor
from torch_geometric.utils import scatter

import sparsewave.torch as sw
from sparsewave.benchmarks.jobs.job import Contender, Job, Scene
from sparsewave.runtime.tuning.samples import WrongResultError

_SOURCES, _TARGETS, _EDGES, _FEATURES = 400_000, 70_000, 1_000_000, 128


def new_graph(scene: Scene) -> Iterator[Job]:
    """The mean of each node's neighbours, forward and backward, from an `edge_index`."""
    place = scene.torch_device
    sources, targets, edges = (count // scene.shrink for count in (_SOURCES, _TARGETS, _EDGES))
    torch.manual_seed(0)
    edge_index = torch.stack([torch.randint(n, (edges,), device=place) for n in (sources, targets)])
    x = torch.randn(sources, _FEATURES, device=place, requires_grad=True)
    gradient = torch.randn(targets, _FEATURES, device=place)

    def step(mean: Callable[[], Tensor]) -> list[Tensor]:
        y = mean()
        return [y.detach(), *torch.autograd.grad(y, x, gradient)]

    def by_scatter() -> Tensor:
        return scatter(x.index_select(0, edge_index[0]), edge_index[1], 0, targets, "mean")

    def by_graph() -> Tensor:
        return sw.spmm(sw.Graph.from_edge_index(edge_index, (sources, targets)), x, reduce="mean")

    def check(results: list[Tensor]) -> None:
        for found, wanted in zip(results, step(by_scatter), strict=True):
            if not torch.allclose(found, wanted, 1e-4, 1e-4):
                raise WrongResultError("the mean or its gradient differs from PyG's")

    ours, peer = (
        Contender(lambda: step(by_graph), check),
        Contender(lambda: step(by_scatter), check),
    )
    subject = f"{edges:,} edges, {_FEATURES} features"
    yield Job("A mean on a new graph, forward and backward", subject, ours, "PyG's scatter", peer)
