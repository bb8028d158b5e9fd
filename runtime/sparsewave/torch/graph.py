"""The sparsity pattern that users hold."""

from collections.abc import Iterable
from typing import Any, Self

from numpy.typing import NDArray

import torch
from sparsewave.bundle.errors import InputError
from sparsewave.runtime.arrays import torch_formats
from sparsewave.runtime.matrices.structure import checked_indices, checked_shape
from sparsewave.torch.patterns import Edges, edges_of, register


class Graph:
    """An immutable sparsity pattern, from `from_edge_index` or `from_sparse`. Make it once.

    A tensor with an element for each entry lists them in the order in which they were given.
    Repeated entries stay apart.
    """

    def __init__(self, rows: NDArray[Any], columns: NDArray[Any], shape: tuple[int, int]) -> None:
        shape = checked_shape(shape)
        rows = checked_indices("row_indices", rows, shape[0], "row")
        edges = Edges(rows, checked_indices("column_indices", columns, shape[1], "column"), shape)
        self._shape, self._nnz = shape, edges.csr.nnz
        with torch.inference_mode(False):  # Backward passes keep it.
            self._handle = register(edges)

    @staticmethod
    def from_edge_index(edge_index: torch.Tensor, nodes: int | tuple[int, int]) -> "Graph":
        """Edges from `edge_index[0]` to `edge_index[1]`, so that row i gathers what reaches i.

        For a bipartite graph, `nodes` counts the sources and then the targets.
        """
        _check_edge_index(edge_index)
        # A tensor of no dimensions, such as `edge_index.max() + 1`, only claims to be iterable.
        is_pair = isinstance(nodes, Iterable) and getattr(nodes, "ndim", 1) > 0
        counts: Any = nodes if is_pair else (nodes, nodes)
        shape = checked_shape(counts)[::-1]
        sources, targets = edge_index.cpu().numpy()
        rows = checked_indices("edge_index[1]", targets, shape[0], "node")
        return Graph(rows, checked_indices("edge_index[0]", sources, shape[1], "node"), shape)

    @staticmethod
    def from_sparse(matrix: torch.Tensor) -> "Graph":
        """The pattern of a COO, CSR or CSC tensor, in the order of its values."""
        return Graph(*torch_formats.coordinates(matrix), tuple(matrix.shape))

    @property
    def shape(self) -> tuple[int, int]:
        return self._shape

    @property
    def nnz(self) -> int:
        return self._nnz

    def __deepcopy__(self, _: object) -> Self:
        return self

    def __reduce__(self) -> tuple[object, ...]:
        return Graph, (*edges_of(self._handle).coordinates(), self.shape)

    def __repr__(self) -> str:
        return f"<{self.shape[0]} x {self.shape[1]} graph with {self.nnz:,} entries>"


def handle_of(graph: Graph) -> torch.Tensor:
    if not isinstance(graph, Graph):
        raise InputError(
            "graph must come from Graph.from_edge_index or Graph.from_sparse, "
            f"not be a {type(graph).__name__}"
        )
    return graph._handle


def _check_edge_index(edges: object) -> None:
    if not isinstance(edges, torch.Tensor) or edges.layout != torch.strided:
        raise InputError(f"edge_index must be a dense tensor, not this {type(edges).__name__}")
    if edges.dim() != 2 or len(edges) != 2:
        raise InputError(f"edge_index must have shape (2, edges), but has {tuple(edges.shape)}")
    if edges.is_floating_point():
        raise InputError(f"edge_index must hold integers, not {edges.dtype}")
