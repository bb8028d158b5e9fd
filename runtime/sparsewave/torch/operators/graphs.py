"""Makes graphs, also inside compiled code. Tensors that come again unchanged reuse their graph."""

import weakref
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

import torch
from sparsewave.bundle.errors import InputError
from sparsewave.runtime.patterns.intake import GivenIndices
from sparsewave.torch.operators.library import Operator
from sparsewave.torch.patterns import Edges, edges_of, new_handle
from sparsewave.torch.snapshots import Snapshot
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary


@dataclass
class _Seen:
    """What some index tensors held, and the graphs that were made of that."""

    contents: list[Snapshot]
    versions: object = None
    graphs: dict[Hashable, Edges] = field(default_factory=dict)


_seen = WeakIdKeyDictionary()
_looped: weakref.WeakKeyDictionary[Edges, dict[int, Edges]] = weakref.WeakKeyDictionary()


def reused(
    owner: Tensor,
    indices: Sequence[Tensor],
    key: Hashable,
    build: Callable[[], Edges],
    are_buffers: bool = False,
) -> Edges:
    """Returns `build()`, which is kept while `owner` lives and `indices` hold the same numbers.

    Version counters miss writes through `.data`, through another library, and by compiled code into
    memory that it reuses. So they spare the comparison, which waits, only for a module's buffers.
    """
    is_tracked = are_buffers and not any(tensor.is_inference() for tensor in indices)
    versions = [(id(t), t.data_ptr(), t._version) for t in indices] if is_tracked else None
    seen = _seen.get(owner)
    is_trusted = is_tracked and seen is not None and seen.versions == versions
    if not is_trusted and owner.is_cuda and torch.cuda.is_current_stream_capturing():
        raise InputError(
            "a CUDA graph cannot capture the check of whether indices have changed. Pass a Graph "
            "in the place of an edge_index or a sparse tensor, and make the same call once before"
        )
    if not is_trusted and (seen is None or not all(map(Snapshot.matches, seen.contents, indices))):
        seen = _seen[owner] = _Seen(list(map(Snapshot, indices)))
    seen.versions = versions
    if key not in seen.graphs:
        seen.graphs[key] = build()
    edges: Edges = seen.graphs[key]
    return edges


def edges_from_edge_index(
    edge_index: Tensor, shape: tuple[int, int], plan: bool = True, loops: int | None = None
) -> Edges:
    """With `loops`, the self-loops go, and that many nodes get one at the end, as in PyG."""
    if loops is not None:
        sources, targets = edge_index
        if (is_loop := sources == targets).any():
            # A loop at a node that does not exist stays, so that it is refused.
            edge_index = edge_index[:, ~is_loop | (sources < 0) | (sources >= min(shape))]
        own = torch.arange(loops, dtype=edge_index.dtype, device=edge_index.device)
        edge_index = torch.cat([edge_index, own.expand(2, -1)], dim=1)
    rows, columns = (GivenIndices(f"edge_index[{at}]", edge_index[at], "node") for at in (1, 0))
    return Edges(rows, columns, shape, plan)


def edges_from_csr(offsets: Tensor, columns: Tensor, shape: tuple[int, int], plan: bool) -> Edges:
    rows = GivenIndices("offsets", offsets, "row", are_offsets=True)
    return Edges(rows, GivenIndices("columns", columns, "column"), shape, plan)


def _of_edge_index(
    edge_index: Tensor, rows: int, columns: int, plan: bool, is_reversed: bool, loops: int | None
) -> Tensor:
    def build() -> Edges:
        oriented = edge_index.flip(0) if is_reversed else edge_index
        return edges_from_edge_index(oriented, (rows, columns), plan, loops)

    key = rows, columns, plan, is_reversed, loops
    return new_handle(reused(edge_index, [edge_index], key, build))


def _of_csr(
    offsets: Tensor, indices: Tensor, rows: int, columns: int, plan: bool, are_buffers: bool
) -> Tensor:
    def build() -> Edges:
        return edges_from_csr(offsets, indices, (rows, columns), plan)

    return new_handle(
        reused(indices, [offsets, indices], (rows, columns, plan), build, are_buffers)
    )


def _with_loops(graph: Tensor, loops: int, device: torch.device) -> Tensor:
    edges = edges_of(graph)
    known = _looped.setdefault(edges, {})
    if loops not in known:
        edge_index = edges.edge_index(device)
        known[loops] = edges_from_edge_index(edge_index, edges.shape, edges.is_planned, loops)
    return new_handle(known[loops])


def _edge_index(graph: Tensor, entries: int, device: torch.device) -> Tensor:
    return edges_of(graph).edge_index(device)


of_edge_index = Operator("graph", _of_edge_index)
of_csr = Operator("csr_graph", _of_csr)
with_loops = Operator("looped_graph", _with_loops)
for _operator in (of_edge_index, of_csr, with_loops):
    _operator.register_fake(lambda *_: torch.empty(1, dtype=torch.int64, device="cpu"))

edge_index = Operator("edge_index", _edge_index)
edge_index.register_fake(
    lambda _, entries, device: torch.empty(2, entries, dtype=torch.int64, device=device)
)
