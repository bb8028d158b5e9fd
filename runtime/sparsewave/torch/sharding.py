"""A graph whose rows are split among the processes of a `torch.distributed` group."""

import itertools
from typing import Any

import numpy as np

import torch
from sparsewave.bundle.errors import InputError
from sparsewave.torch import functional
from sparsewave.torch.graph import Graph, handle_of
from sparsewave.torch.patterns import pattern_of
from torch import Tensor, distributed


class ShardedGraph:
    """This process's run of a graph's rows. The runs have nearly equal numbers of entries.

    Every process of `group` makes it from the same graph, and makes the same calls on it.
    """

    def __init__(self, graph: Graph, group: Any = None) -> None:
        pattern = pattern_of(handle_of(graph))
        if not distributed.is_initialized():
            raise InputError("sharding needs torch.distributed.init_process_group to have run")
        rank, (height, width) = distributed.get_rank(group), graph.shape
        if rank < 0:
            raise InputError("this process is not in the group")
        shares = np.linspace(0, 1, distributed.get_world_size(group), endpoint=False)
        row_shards = _slices(np.searchsorted(pattern.csr.offsets, shares * graph.nnz), height)
        self._group = group
        self._column_shards = row_shards if height == width else _slices(shares * width, width)

        self.rows = row_shards[rank]
        """The rows of a product that this process gets."""
        self.columns = self._column_shards[rank]
        """The rows of `x` that it holds. For a square graph, these are `rows`."""
        rows, columns = pattern.coordinates()
        mine = np.flatnonzero((rows >= self.rows.start) & (rows < self.rows.stop))
        self.entries = torch.from_numpy(mine)
        """The graph's entries in those rows, in order."""
        shape = (self.rows.stop - self.rows.start, width)
        self._local = Graph(rows[mine] - self.rows.start, columns[mine], shape)

    def spmm(self, x: Tensor, values: Tensor | None = None, *, reduce: str = "sum") -> Tensor:
        """`rows` of `spmm` on the whole graph, from `columns` of x and `entries` of the values."""
        held = self.columns.stop - self.columns.start
        if not isinstance(x, Tensor) or x.dim() < 2 or x.size(-2) != held:
            found = f"shape {tuple(x.shape)}" if isinstance(x, Tensor) else type(x).__name__
            raise InputError(f"x must be a tensor of this process's {held} rows, not {found}")
        whole = _GatherRows.apply(x.movedim(-2, 0), self._column_shards, self._group)
        return functional.spmm(self._local, whole.movedim(0, -2), values, reduce=reduce)


class _GatherRows(torch.autograd.Function):  # type: ignore[misc]
    """An all-gather, and backward a reduce-scatter. Shards differ in size, so each goes alone."""

    @staticmethod
    def forward(ctx: Any, shard: Tensor, shards: list[slice], group: Any) -> Tensor:
        ctx.shards, ctx.group = shards, group
        whole = shard.new_empty((shards[-1].stop, *shard.shape[1:]))
        whole[shards[distributed.get_rank(group)]] = shard
        _with_each_owner(distributed.broadcast, whole, shards, group)
        return whole

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        if torch.is_grad_enabled():
            raise InputError("a sharded product has no second derivative")
        sums = gradient.clone(memory_format=torch.contiguous_format)
        _with_each_owner(distributed.reduce, sums, ctx.shards, ctx.group)
        return sums[ctx.shards[distributed.get_rank(ctx.group)]].clone(), None, None


def _with_each_owner(collective: Any, whole: Tensor, shards: list[slice], group: Any) -> None:
    owners = distributed.get_process_group_ranks(group or distributed.group.WORLD)
    transfers = [
        collective(whole[shard], owner, group=group, async_op=True)
        for owner, shard in zip(owners, shards, strict=True)
        if whole[shard].numel()
    ]
    for transfer in transfers:
        transfer.wait()


def _slices(starts: Any, end: int) -> list[slice]:
    return list(itertools.starmap(slice, itertools.pairwise([*map(int, starts), end])))
