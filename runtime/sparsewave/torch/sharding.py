"""A graph whose rows are split among the processes of a `torch.distributed` group."""

import hashlib
import itertools
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

import torch
from sparsewave.bundle.errors import InputError
from sparsewave.torch import functional
from sparsewave.torch.graph import Graph, handle_of
from sparsewave.torch.operands import NoDerivativeError, check_operand
from sparsewave.torch.patterns import edges_of
from torch import Tensor, distributed

_PRODUCT_NUMBERS = itertools.count(1)


class ShardedGraph:
    """This process's run of a graph's rows. The runs have nearly equal numbers of entries.

    Every process of `group` makes it from the same graph, and makes the same calls on it.
    """

    def __init__(self, graph: Graph, group: Any = None) -> None:
        edges = edges_of(handle_of(graph))
        rank, (height, width) = _rank_in(group), graph.shape
        rows, columns = edges.coordinates()
        digest = hashlib.sha256(np.stack([rows, columns], dtype=np.int64).data).hexdigest()
        self._identity = f"the {graph} whose digest is {digest[:16]}"
        _agree(group, f"has {self._identity}")
        shares = np.linspace(0, 1, distributed.get_world_size(group), endpoint=False)
        offsets = np.searchsorted(np.sort(rows), np.arange(height + 1))
        row_shards = _slices(_nearest(offsets, shares * graph.nnz), height)
        self._group = group
        self._column_shards = row_shards if height == width else _slices(shares * width, width)

        self.rows = row_shards[rank]
        """The rows of a product that this process gets."""
        self.columns = self._column_shards[rank]
        """The rows of `x` that it holds. For a square graph, these are `rows`."""
        mine = np.flatnonzero((rows >= self.rows.start) & (rows < self.rows.stop))
        self.entries = torch.from_numpy(mine)
        """The graph's entries in those rows, in order."""
        shape = (self.rows.stop - self.rows.start, width)
        self._local = Graph(rows[mine] - self.rows.start, columns[mine], shape)

    def spmm(self, x: Tensor, values: Tensor | None = None, *, reduce: str = "sum") -> Tensor:
        """`rows` of `spmm` on the whole graph, from `columns` of x and `entries` of the values."""
        if torch.compiler.is_compiling():  # As a decorator, it would double the time to import.
            return torch.compiler.disable(self.spmm)(x, values, reduce=reduce)
        try:
            self._check(x)
        except InputError as error:
            _agree(self._group, f"finds that {error}")  # Or the others would wait for this one.
            raise
        shape = ", ".join(map(str, (*x.shape[:-2], "rows", x.size(-1))))
        gradient = "a" if x.requires_grad and torch.is_grad_enabled() else "no"
        operand = f"an x of {x.dtype} and shape ({shape}) with {gradient} gradient"
        fact = f"takes the {reduce} of {operand} over {self._identity}"
        number = _agree(self._group, fact, next(_PRODUCT_NUMBERS))
        whole = _GatherRows.apply(x.movedim(-2, 0), self._column_shards, self._group, number)
        return functional.spmm(self._local, whole.movedim(0, -2), values, reduce=reduce)

    def __deepcopy__(self, _: object) -> Self:
        return self

    def _check(self, x: Tensor) -> None:
        check_operand("x", x)
        if torch._C._are_functorch_transforms_active():
            raise NoDerivativeError("a sharded product cannot run inside a transform of torch.func")
        held = self.columns.stop - self.columns.start
        if x.dim() < 2 or x.size(-2) != held or not x.is_floating_point():
            found = f"{x.dtype} of shape {tuple(x.shape)}"
            raise InputError(f"x must be floats with this process's {held} rows, not {found}")


class _GatherRows(torch.autograd.Function):  # type: ignore[misc]
    """An all-gather, and backward a reduce-scatter. Shards differ in size, so each goes alone."""

    @staticmethod
    def forward(ctx: Any, shard: Tensor, shards: list[slice], group: Any, number: int) -> Tensor:
        ctx.shards, ctx.group, ctx.number = shards, group, number
        whole = shard.new_empty((shards[-1].stop, *shard.shape[1:]))
        whole[shards[distributed.get_rank(group)]] = shard
        _with_each_owner(distributed.broadcast, whole, shards, group)
        return whole

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        if torch.is_grad_enabled():
            raise InputError("a sharded product has no second derivative")
        _agree(ctx.group, f"needs the gradient of sharded product {ctx.number}")
        sums = gradient.clone(memory_format=torch.contiguous_format)
        _with_each_owner(distributed.reduce, sums, ctx.shards, ctx.group)
        return sums[ctx.shards[distributed.get_rank(ctx.group)]].clone(), None, None, None


def _rank_in(group: Any) -> int:
    if not distributed.is_initialized():
        raise InputError("sharding needs torch.distributed.init_process_group to have run")
    if not (group is None or isinstance(group, distributed.ProcessGroup)):
        if group == distributed.GroupMember.NON_GROUP_MEMBER:
            raise InputError("this process is not in the group")
        raise InputError(f"group must be a process group, not a {type(group).__name__}")
    return int(distributed.get_rank(group))


def _agree(group: Any, fact: str, number: int = 0) -> int:
    """Raises in every process unless all give the same fact. Returns the first one's `number`.

    Collectives pair up by their order alone, and move bytes whatever they stand for.
    """
    given: list[Any] = [None] * distributed.get_world_size(group)
    distributed.all_gather_object(given, (fact, number), group)
    first, first_number = given[0]
    for rank, (other, _) in enumerate(given):
        if other != first:
            raise InputError(f"process 0 {first}, but process {rank} {other}")
    return int(first_number)


def _with_each_owner(collective: Any, whole: Tensor, shards: list[slice], group: Any) -> None:
    owners = distributed.get_process_group_ranks(group or distributed.group.WORLD)
    transfers = [
        collective(whole[shard], owner, group=group, async_op=True)
        for owner, shard in zip(owners, shards, strict=True)
        if whole[shard].numel()
    ]
    for transfer in transfers:
        transfer.wait()


def _nearest(offsets: NDArray[Any], positions: NDArray[Any]) -> NDArray[Any]:
    """The rows that start nearest to those positions."""
    after = np.searchsorted(offsets, positions)
    before = np.maximum(after - 1, 0)
    return np.where(positions - offsets[before] < offsets[after] - positions, before, after)


def _slices(starts: Any, end: int) -> list[slice]:
    return list(itertools.starmap(slice, itertools.pairwise([*map(int, starts), end])))
