"""The graphs that layers run on. An `edge_index` that comes again unchanged reuses its graph."""

import weakref
from typing import Any, NamedTuple

import torch
from sparsewave.bundle.errors import InputError
from sparsewave.torch.functions import map_entries
from sparsewave.torch.graph import Graph, check_edge_index, graph_of, handle_of
from sparsewave.torch.patterns import Edges, edges_of, register
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

UNKNOWN = -1
"""Stands for a number of entries that depends on the data, if no tensor has that length."""


class _Seen(NamedTuple):
    """An `edge_index`, and the graphs made of it. A version counter would miss some changes."""

    contents: Tensor
    graphs: dict[tuple[Any, ...], Edges]


_seen = WeakIdKeyDictionary()
_with_loops: weakref.WeakKeyDictionary[Edges, dict[int, Edges]] = weakref.WeakKeyDictionary()


def graph_for(
    edges: Tensor | Graph,
    shape: tuple[int, int],
    is_reversed: bool,
    loops: int | None = None,
    entries: int = UNKNOWN,
) -> Graph:
    """Returns the graph of `edges`, which lead from the rows to the columns if `is_reversed`.

    With `loops`, the self-loops go, and that many nodes get one at the end, as in PyG. `entries` is
    then the number of entries.
    """
    if isinstance(edges, Graph):
        if is_reversed:
            raise InputError('flow="target_to_source" takes an edge_index, and not a Graph')
        if edges.shape != shape:
            raise InputError(f"the graph has shape {edges.shape}, but the nodes need {shape}")
        if loops is None:
            return edges
        return graph_of(_looped(handle_of(edges), loops), shape, entries)
    edges = edge_index_of(edges, None)
    handle = _cached(edges, *shape, is_reversed, loops)
    return graph_of(handle, shape, edges.size(1) if loops is None else entries)


def edge_index_of(edges: Any, model: Tensor | None) -> Tensor:
    """Returns a plain tensor. That of a graph is on the device of `model`."""
    if isinstance(edges, Graph):
        sources = map_entries(edges, lambda e, _: e.col, model)
        return torch.stack([sources, map_entries(edges, lambda e, _: e.row, model)])
    check_edge_index(edges)
    return edges.as_tensor() if hasattr(edges, "as_tensor") else edges  # As PyG's EdgeIndex has.


@torch.library.custom_op("sparsewave::cached_graph", mutates_args=())  # type: ignore[untyped-decorator]
def _cached(
    edge_index: Tensor, rows: int, columns: int, is_reversed: bool, loops: int | None
) -> Tensor:
    seen, key = _seen.get(edge_index), (rows, columns, is_reversed, loops)
    if seen is None or not torch.equal(seen.contents, edge_index):
        # An index that does not fit never equals its copy, and is refused below.
        seen = _seen[edge_index] = _Seen(edge_index.to(torch.int32, copy=True), {})
    if key not in seen.graphs:
        oriented = edge_index.flip(0) if is_reversed else edge_index
        seen.graphs[key] = _built(oriented, (rows, columns), loops)
    return register(seen.graphs[key])


@torch.library.custom_op("sparsewave::looped_graph", mutates_args=())  # type: ignore[untyped-decorator]
def _looped(graph: Tensor, loops: int) -> Tensor:
    edges = edges_of(graph)
    known = _with_loops.setdefault(edges, {})
    if loops not in known:
        edge_index = torch.stack([*map(torch.as_tensor, edges.coordinates()[::-1])])
        known[loops] = _built(edge_index, edges.sizes[:2], loops)
    return register(known[loops])


for _operator in (_cached, _looped):
    _operator.register_fake(lambda *_: torch.empty(1, dtype=torch.int64, device="cpu"))


def _built(edge_index: Tensor, shape: tuple[int, int], loops: int | None) -> Edges:
    if loops is not None:
        sources, targets = edge_index
        # A loop at a node that does not exist stays, so that it is refused.
        is_kept = (sources != targets) | (sources < 0) | (sources >= min(shape))
        own = torch.arange(loops, dtype=edge_index.dtype, device=edge_index.device)
        edge_index = torch.cat([edge_index[:, is_kept], own.expand(2, -1)], dim=1)
    return edges_of(handle_of(Graph.from_edge_index(edge_index, shape[::-1])))
