"""The sparsity pattern that users hold."""

from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

import torch
from sparsewave.bundle.errors import InputError
from sparsewave.runtime.calls.uploads import indices_of
from sparsewave.runtime.matrices.structure import checked_shape
from sparsewave.runtime.patterns.intake import GivenIndices
from sparsewave.torch.operators import graphs
from sparsewave.torch.patterns import Edges, edges_of, new_handle

_MASK_AT_ONCE = 2**22


class Graph:
    """An immutable sparsity pattern, which a `from_` method builds where its tensors are.

    A tensor with an element for each entry lists them in the order in which they were given.
    Repeated entries stay apart.
    """

    def __init__(
        self, rows: NDArray[Any], columns: NDArray[Any], shape: tuple[int, int], plan: bool = True
    ) -> None:
        made = _built(lambda: Edges(*GivenIndices.of_coordinates(rows, columns), shape, plan))
        self._handle: torch.Tensor = made._handle
        self._shape: tuple[int, int] = made.shape
        self._nnz: int = made.nnz
        self._home: torch.device | None = made._home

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
        if not _is_compiled_with(counts):
            return _built(
                graphs.edges_from_edge_index, edge_index, checked_shape(counts)[::-1], plan
            )
        shape = counts[1], counts[0]
        handle = graphs.of_edge_index(edge_index, *shape, plan, False, None)
        return graph_of(handle, shape, edge_index.size(1), edge_index.device)

    @staticmethod
    def from_csr(
        offsets: torch.Tensor, columns: torch.Tensor, shape: tuple[int, int], plan: bool = True
    ) -> "Graph":
        """Row i has the entries `columns[offsets[i]:offsets[i + 1]]`, in any order.

        The arrays are copied. `plan` is as in `from_edge_index`.

            graph = Graph.from_csr(torch.tensor([0, 2, 3]), torch.tensor([0, 1, 1]), (2, 2))
        """
        if not _is_compiled_with(shape):
            return _built(graphs.edges_from_csr, offsets, columns, shape, plan)
        handle = graphs.of_csr(offsets, columns, *shape, plan, False)
        return graph_of(handle, (shape[0], shape[1]), columns.size(0), columns.device)

    @staticmethod
    def from_sparse(matrix: torch.Tensor) -> "Graph":
        """The pattern of a COO, CSR, CSC or BSR tensor, in the order of its values."""
        return _built(lambda: Edges(*indices_of(matrix), matrix.shape))

    @staticmethod
    def from_mask(
        mask_mod: Callable[..., torch.Tensor], rows: int, columns: int, device: Any = None
    ) -> "Graph":
        """The entries (q, kv) for which FlexAttention's `mask_mod(0, 0, q, kv)` holds, row by row.

        The mask is evaluated on `device`, for some rows at a time.

            window = Graph.from_mask(lambda b, h, q, kv: (q >= kv) & (q - kv < 512), 8192, 8192)
        """
        return _built(_edges_from_mask, mask_mod, (rows, columns), device)

    @property
    def shape(self) -> tuple[int, int]:
        return self._shape

    @property
    def nnz(self) -> int:
        return self._nnz

    def __deepcopy__(self, _: object) -> Self:
        return self

    def __reduce__(self) -> tuple[object, ...]:
        """It holds only tensors and numbers, which `torch.load` takes by default."""
        edges = edges_of(self._handle)
        rows, columns = (torch.from_numpy(each.astype(np.int64)) for each in edges.coordinates())
        return Graph, (rows, columns, self.shape, edges.is_planned)

    def __repr__(self) -> str:
        return f"<{self.shape[0]} x {self.shape[1]} graph with {self.nnz:,} entries>"


torch.serialization.add_safe_globals([Graph])


def _built(make: Callable[..., Edges], *arguments: Any) -> Graph:
    """Returns the graph of `make(*arguments)`. Compiled code breaks here, and goes on after."""
    if torch.compiler.is_dynamo_compiling():
        return torch.compiler.disable(_built)(make, *arguments)  # type: ignore[no-any-return]
    edges = make(*arguments)
    return graph_of(new_handle(edges), edges.shape, edges.nnz, edges.home)


def _is_compiled_with(shape: Any) -> bool:
    """Returns whether a graph of that shape is to be made by an operator, in compiled code."""
    is_pair = torch.compiler.is_compiling() and isinstance(shape, tuple | list) and len(shape) == 2
    return is_pair and all(isinstance(count, int | torch.SymInt) for count in shape)


def _edges_from_mask(mask_mod: Callable[..., Any], shape: tuple[int, int], device: Any) -> Edges:
    from torch.nn.attention.flex_attention import create_mask  # It imports PyTorch's compiler.

    if not callable(mask_mod):
        hint = "; pass its mask_mod" * hasattr(mask_mod, "mask_mod")
        raise InputError(f"mask_mod must be callable, not a {type(mask_mod).__name__}{hint}")
    rows, width = shape = checked_shape(shape)
    device = torch.get_default_device() if device is None else device
    zero = torch.zeros(1, dtype=torch.int64, device=device)
    step = max(_MASK_AT_ONCE // max(width, 1), 1)
    lengths, columns = [zero], [zero[:0]]
    for first in range(0, rows if width else 0, step):

        def shifted(b: Any, h: Any, q: Any, kv: Any, first: int = first) -> Any:
            return mask_mod(b, h, q + first, kv)

        mask = create_mask(shifted, 1, 1, min(step, rows - first), width, device)[0, 0]
        if mask.dtype != torch.bool or mask.dim() != 2:
            raise InputError(f"mask_mod must return one boolean, not {mask[0, 0]!r}")
        lengths.append(mask.sum(1))
        columns.append(mask.nonzero()[:, 1].contiguous())
    offsets = torch.cat(lengths).cumsum(0) if width else zero.repeat(rows + 1)
    return graphs.edges_from_csr(offsets, torch.cat(columns), shape, True)


def handle_of(graph: Graph) -> torch.Tensor:
    if not isinstance(graph, Graph):
        raise InputError(
            "graph must come from Graph.from_edge_index or Graph.from_sparse, "
            f"not be a {type(graph).__name__}"
        )
    return graph._handle


def home_of(graph: Graph) -> torch.device:
    """Returns the device of the tensors that the graph was made from."""
    return torch.device("cpu") if graph._home is None else graph._home


def graph_of(
    handle: torch.Tensor, shape: tuple[int, int], nnz: int, home: torch.device | None = None
) -> Graph:
    """Undoes `handle_of`."""
    graph = Graph.__new__(Graph)
    graph._handle, graph._shape, graph._nnz, graph._home = handle, shape, nnz, home
    return graph


def check_edge_index(edges: object) -> None:
    if not isinstance(edges, torch.Tensor) or edges.layout != torch.strided:
        kind = f"{edges.layout} tensor" if isinstance(edges, torch.Tensor) else type(edges).__name__
        raise InputError(f"edge_index must be a dense tensor of shape (2, edges), not a {kind}")
    if edges.dim() != 2 or edges.size(0) != 2:
        raise InputError(f"edge_index must have shape (2, edges), but has {tuple(edges.shape)}")
    if edges.is_floating_point():
        raise InputError(f"edge_index must hold integers, not {edges.dtype}")
