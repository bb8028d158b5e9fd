"""Graphs' patterns, and the tensors that stand for them in operators."""

import functools
import secrets
import weakref
from collections.abc import Iterable
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

import torch
from sparsewave.bundle.elements import dtype_of
from sparsewave.bundle.errors import InputError
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.arrays.torch_formats import is_tensor, readable
from sparsewave.runtime.calls.uploads import entries_for
from sparsewave.runtime.execution.setup import Setup
from sparsewave.runtime.matrices.structure import expand_offsets
from sparsewave.runtime.memo import Memo
from sparsewave.runtime.patterns.intake import GivenEntries, GivenIndices, pattern_of
from sparsewave.runtime.patterns.matrix import Matrix
from sparsewave.runtime.patterns.pattern import Role
from sparsewave.torch.setup import TorchSetup, setup_on


class Edges:
    """Numbered entries, which become a pattern on each device that they meet.

    Those that are given on a GPU become one there at once. Others wait on the host, since most
    such graphs are meant for a GPU, and the emulator would take long to sort them.
    """

    def __init__(
        self,
        rows: GivenIndices,
        columns: GivenIndices,
        shape: Iterable[SupportsIndex],
        plan: bool = True,
    ) -> None:
        self.is_planned = plan
        self.key = secrets.randbits(63)  # A handle from another process must not name this graph.
        _LIVE[self.key] = self
        self._matrices: Memo[torch.device, Matrix] = Memo()
        self._on_host: tuple[NDArray[Any], ...] = ()
        tensors = [each.array for each in (rows, columns) if is_tensor(each.array)]
        home = next((tensor.device for tensor in tensors if tensor.is_cuda), None)
        if home is None:
            rows, columns = (each._replace(array=readable(each.array)) for each in (rows, columns))
            entries = GivenEntries.of(rows, columns, shape)
            entries.check_on_host()
            self._on_host = tuple(map(_listed, (entries.rows, entries.columns)))
        else:
            entries = entries_for(setup := setup_on(home), rows, columns, shape)
            self._matrices[home] = self._matrix_of(entries, setup)
        self.home = home
        self.shape, self.nnz = entries.shape, entries.nnz
        self.sizes = (*self.shape, self.nnz)

    def on(self, place: torch.device) -> Matrix:
        """Returns a matrix that has no values, and is ready for the current stream."""
        matrix = self._matrices.get(place) or self._matrices.get_or_create(
            place, functools.partial(self._upload, place)
        )
        if isinstance(setup := matrix.pattern.setup, TorchSetup):
            setup.admit_current_stream(self)
        return matrix

    def row_lengths(self, place: torch.device) -> torch.Tensor:
        """Returns a new tensor. One that was kept would not be ready for another stream."""
        return tensor_of(self.on(place).pattern.arrays["offsets"]).diff().long()

    def coordinates(self) -> tuple[NDArray[Any], ...]:
        """Returns the entries' rows and columns on the host, in their numbers' order."""
        if self._on_host:
            return self._on_host
        pattern = next(iter(self._matrices.values())).pattern
        pattern.device.synchronize()
        arrays = pattern.arrays
        offsets, columns, entries = (
            arrays[n].to_numpy() for n in ("offsets", "columns", "entries")
        )
        positions = np.argsort(entries)
        return expand_offsets(offsets)[positions], columns[positions]

    def edge_index(self, place: torch.device) -> torch.Tensor:
        """Returns a new tensor of the entries' columns and rows, in their numbers' order."""
        if place not in self._matrices:
            return torch.from_numpy(np.array(self.coordinates()[::-1], np.int64)).to(place)
        arrays = self.on(place).pattern.arrays
        columns, entries = (tensor_of(arrays[name]).long() for name in ("columns", "entries"))
        rows = torch.repeat_interleave(self.row_lengths(place), output_size=self.nnz)
        return columns.new_empty(2, self.nnz).index_copy_(1, entries, torch.stack([columns, rows]))

    def _upload(self, place: torch.device) -> Matrix:
        named = GivenIndices.of_coordinates(*self.coordinates())
        return self._matrix_of(GivenEntries.of(*named, self.shape), setup_on(place))

    def _matrix_of(self, entries: GivenEntries, setup: Setup) -> Matrix:
        role = Role.GRAPH if self.is_planned else Role.UNPLANNED_GRAPH
        return Matrix.of_graph(pattern_of(setup, entries, role))


def tensor_of(array: DeviceArray) -> torch.Tensor:
    """Returns a view of an array on a GPU, or a copy of one on the emulator."""
    if isinstance(storage := array.owner, torch.UntypedStorage):  # DLPack takes ten times as long.
        empty = torch.empty(0, dtype=getattr(torch, array.dtype.name), device=storage.device)
        first = (array.address - storage.data_ptr()) // array.dtype.itemsize
        return empty.set_(storage, first, array.shape, array.strides)
    if array.layout.device.kind != "emulator":
        return torch.from_dlpack(array)
    host = array.to_numpy()
    if host.dtype == dtype_of("bf16"):
        return torch.from_numpy(host.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(host)


def _listed(indices: GivenIndices) -> NDArray[Any]:
    """Returns a copy, with an index for each entry."""
    return expand_offsets(indices.array) if indices.are_offsets else np.array(indices.array)


_LIVE = weakref.WeakValueDictionary[int, Edges]()


class _HandleStorage(np.ndarray[Any, Any]):
    edges: Edges


def new_handle(edges: Edges) -> torch.Tensor:
    """Returns a tensor of the edges' key. Its storage keeps them, as backward passes keep it."""
    storage = np.array([edges.key], np.int64).view(_HandleStorage)
    storage.edges = edges
    with torch.inference_mode(False):
        return torch.from_numpy(storage)


def edges_of(handle: torch.Tensor) -> Edges:
    edges = _LIVE.get(handle.item())
    if edges is None:
        raise InputError("the graph is gone, or was made by another process")
    return edges
