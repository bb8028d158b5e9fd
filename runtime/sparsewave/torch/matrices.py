"""Takes a sparse matrix in the place of a graph."""

import weakref
from typing import Any, TypeAlias

import torch
from sparsewave.bundle.errors import InputError
from sparsewave.runtime.arrays import torch_formats
from sparsewave.runtime.calls.uploads import indices_of
from sparsewave.runtime.patterns.pattern import Pattern
from sparsewave.sparse.matrix import SparseMatrix, opened
from sparsewave.torch.graph import Graph, graph_of
from sparsewave.torch.operators.graphs import reused
from sparsewave.torch.patterns import Edges, new_handle, tensor_of
from torch import Tensor

Sparse: TypeAlias = Graph | SparseMatrix | Tensor
"""What an operator takes for its pattern. The last two have values too."""

_graphs: weakref.WeakKeyDictionary[Pattern, Graph] = weakref.WeakKeyDictionary()


def graph_and_values(given: Sparse) -> tuple[Graph, Any]:
    """Returns the pattern, and a tensor of the values in its order if there are any."""
    if isinstance(given, Graph):
        return given, None
    if torch.compiler.is_dynamo_compiling():
        return torch.compiler.disable(graph_and_values)(given)  # type: ignore[no-any-return]
    if isinstance(given, SparseMatrix):
        return _of_matrix(given)
    if isinstance(given, Tensor) and given.layout != torch.strided:
        return _of_tensor(given)
    raise InputError(
        "graph must be a SparseMatrix, a sparse tensor, or a Graph such as Graph.from_edge_index "
        f"makes, not a {'dense ' * isinstance(given, Tensor)}{type(given).__name__}"
    )


def _of_matrix(given: SparseMatrix) -> tuple[Graph, Tensor]:
    matrix = opened(given).canonical()
    if matrix.device.kind == "opencl" or matrix.dtype.kind == "c":
        raise InputError(f"PyTorch's operators take real matrices on HIP or CUDA, not {given!r}")
    pattern = matrix.pattern
    if pattern not in _graphs:
        offsets, columns = (tensor_of(pattern.arrays[name]) for name in ("offsets", "columns"))
        _graphs[pattern] = Graph.from_csr(offsets, columns, matrix.shape)
    return _graphs[pattern], tensor_of(matrix.values.on_device)


def _of_tensor(given: Tensor) -> tuple[Graph, Tensor]:
    """Duplicates add up, as they do in PyTorch."""
    matrix = given.coalesce() if given.layout == torch.sparse_coo else given
    layout, *indices = torch_formats.indices(matrix)
    key = layout, matrix.shape
    edges = reused(given, indices, key, lambda: Edges(*indices_of(matrix), matrix.shape))
    return graph_of(new_handle(edges), edges.shape, edges.nnz), matrix.values().flatten()
