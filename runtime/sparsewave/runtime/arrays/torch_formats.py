"""Reads PyTorch's tensors. Whoever has one has imported PyTorch, so this module need not."""

import sys
from typing import Any

from numpy.typing import NDArray

from sparsewave.bundle.elements import dtype_of
from sparsewave.bundle.errors import InputError


def is_tensor(given: object) -> bool:
    return "torch" in sys.modules and isinstance(given, sys.modules["torch"].Tensor)


def gpu_name(place: Any) -> str:
    """Our name for a `torch.device`. PyTorch calls AMD's GPUs `cuda` too."""
    return f"{'hip' if sys.modules['torch'].version.hip else 'cuda'}:{place.index}"


def host_array(tensor: Any) -> NDArray[Any]:
    """A dense tensor's elements. Those of a tensor on the CPU are shared."""
    torch, tensor = sys.modules["torch"], tensor.detach().cpu().resolve_conj()
    is_bfloat = tensor.dtype == torch.bfloat16
    array: NDArray[Any] = (tensor.view(torch.int16) if is_bfloat else tensor).numpy()
    return array.view(dtype_of("bf16")) if is_bfloat else array


def readable_by_numpy(given: Any) -> Any:
    """NumPy reads a tensor on the CPU by itself, unless it is of bfloat16."""
    if not is_tensor(given) or given.requires_grad:
        return given
    kind = str(given.dtype), str(given.layout), given.device.type
    return host_array(given) if kind == ("torch.bfloat16", "torch.strided", "cpu") else given


def readable(given: Any) -> Any:
    """Returns a tensor in a form that DLPack shares, or else as a NumPy array."""
    if not is_tensor(given):
        return given
    torch = sys.modules["torch"]
    if given.is_cuda and given.dtype in (torch.int32, torch.int64):
        return given.resolve_neg().contiguous()
    if given.is_cuda and (given.is_floating_point() or given.is_complex()):
        return given.detach().resolve_conj().resolve_neg().contiguous()
    return host_array(given)


def indices(matrix: Any) -> tuple[str, Any, Any]:
    """Returns a sparse tensor's layout, and the tensors of its or its blocks' rows and columns."""
    layout = _layout(matrix)
    if layout == "coo":
        return layout, matrix._indices()[0], matrix._indices()[1]
    if layout in ("csr", "bsr"):
        return layout, matrix.crow_indices(), matrix.col_indices()
    return layout, matrix.row_indices(), matrix.ccol_indices()


def values(matrix: Any) -> Any:
    return matrix._values() if _layout(matrix) == "coo" else matrix.values().flatten()


def _layout(matrix: Any) -> str:
    if not is_tensor(matrix):
        raise InputError(f"expected a sparse tensor, not a {type(matrix).__name__}")
    layout = str(matrix.layout).removeprefix("torch.sparse_")
    if layout not in ("coo", "csr", "csc", "bsr"):
        raise InputError(f"the tensor must be sparse COO, CSR, CSC or BSR, but is {matrix.layout}")
    if matrix.dim() != 2 or matrix.dense_dim():
        raise InputError(
            f"the tensor must have two dimensions, both sparse, but has {matrix.dim()}, "
            f"of which {matrix.sparse_dim()} are sparse"
        )
    return layout
