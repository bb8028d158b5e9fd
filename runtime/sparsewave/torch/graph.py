"""The sparsity pattern that users hold."""

from collections.abc import Iterable
from typing import Any, Self

from numpy.typing import NDArray

import torch
from sparsewave.bundle.errors import InputError
from sparsewave.runtime.calls.uploads import indices_of
from sparsewave.runtime.matrices.structure import checked_shape
from sparsewave.runtime.patterns.intake import GivenIndices
from sparsewave.torch.patterns import Edges, edges_of, register


class Graph:
    """An immutable sparsity pattern, which a `from_` method builds where its tensors are.

    A tensor with an element for each entry lists them in the order in which they were given.
    Repeated entries stay apart.
    """

    def __init__(
        self, rows: NDArray[Any], columns: NDArray[Any], shape: tuple[int, int], plan: bool = True
    ) -> None:
        self._hold(Edges(*GivenIndices.of_coordinates(rows, columns), shape, plan))

    @staticmethod
    def from_edge_index(
        edge_index: torch.Tensor, nodes: int | tuple[int, int], plan: bool = True
    ) -> "Graph":
        """Edges from `edge_index[0]` to `edge_index[1]`, so that row i gathers what reaches i.

        For a bipartite graph, `nodes` counts the sources and then the targets. With `plan=False`
        the edges are sorted but no format is built, which suits a graph that is used once.

            graph = Graph.from_edge_index(torch.tensor([[0, 1], [1, 2]]), 3)
        """
        check_edge_index(edge_index)
        # A tensor of no dimensions, such as `edge_index.max() + 1`, only claims to be iterable.
        is_pair = isinstance(nodes, Iterable) and getattr(nodes, "ndim", 1) > 0
        counts: Any = nodes if is_pair else (nodes, nodes)
        rows, columns = (GivenIndices(f"edge_index[{at}]", edge_index[at], "node") for at in (1, 0))
        return _graph_of(Edges(rows, columns, checked_shape(counts)[::-1], plan))

    @staticmethod
    def from_csr(
        offsets: torch.Tensor, columns: torch.Tensor, shape: tuple[int, int], plan: bool = True
    ) -> "Graph":
        """Row i has the entries `columns[offsets[i]:offsets[i + 1]]`, in any order.

        The arrays are copied. `plan` is as in `from_edge_index`.

            graph = Graph.from_csr(torch.tensor([0, 2, 3]), torch.tensor([0, 1, 1]), (2, 2))
        """
        rows = GivenIndices("offsets", offsets, "row", are_offsets=True)
        return _graph_of(Edges(rows, GivenIndices("columns", columns, "column"), shape, plan))

    @staticmethod
    def from_sparse(matrix: torch.Tensor) -> "Graph":
        """The pattern of a COO, CSR or CSC tensor, in the order of its values."""
        return _graph_of(Edges(*indices_of(matrix), matrix.shape))

    def _hold(self, edges: Edges) -> None:
        self._shape, self._nnz = edges.shape, edges.nnz
        with torch.inference_mode(False):  # Backward passes keep it.
            self._handle = register(edges)

    @property
    def shape(self) -> tuple[int, int]:
        return self._shape

    @property
    def nnz(self) -> int:
        return self._nnz

    def __deepcopy__(self, _: object) -> Self:
        return self

    def __reduce__(self) -> tuple[object, ...]:
        edges = edges_of(self._handle)
        return Graph, (*edges.coordinates(), self.shape, edges.is_planned)

    def __repr__(self) -> str:
        return f"<{self.shape[0]} x {self.shape[1]} graph with {self.nnz:,} entries>"


def _graph_of(edges: Edges) -> Graph:
    graph = object.__new__(Graph)
    graph._hold(edges)
    return graph


def handle_of(graph: Graph) -> torch.Tensor:
    if not isinstance(graph, Graph):
        raise InputError(
            "graph must come from Graph.from_edge_index or Graph.from_sparse, "
            f"not be a {type(graph).__name__}"
        )
    return graph._handle


def graph_of(handle: torch.Tensor, shape: tuple[int, int], nnz: int) -> Graph:
    """Undoes `handle_of`, for a handle that an operator made."""
    graph = Graph.__new__(Graph)
    graph._handle, graph._shape, graph._nnz = handle, shape, nnz
    return graph


def check_edge_index(edges: object) -> None:
    if not isinstance(edges, torch.Tensor) or edges.layout != torch.strided:
        raise InputError(f"edge_index must be a dense tensor, not this {type(edges).__name__}")
    if edges.dim() != 2 or len(edges) != 2:
        raise InputError(f"edge_index must have shape (2, edges), but has {tuple(edges.shape)}")
    if edges.is_floating_point():
        raise InputError(f"edge_index must hold integers, not {edges.dtype}")
