"""A graph whose rows are split among the processes of a `torch.distributed` group."""

import contextlib
import functools
import hashlib
import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

import torch
from sparsewave.bundle.computation import Expression
from sparsewave.bundle.computation.expression import COLUMN, ENTRY, ROW, cast, load, rewritten
from sparsewave.bundle.errors import InputError
from sparsewave.runtime.tracing.equation import COLUMNS, ENTRIES, Equation, EquationArgument
from sparsewave.torch import functional
from sparsewave.torch.functions import aggregate_by
from sparsewave.torch.graph import Graph, handle_of
from sparsewave.torch.operands import NoDerivativeError, check_operand
from sparsewave.torch.patterns import edges_of
from sparsewave.torch.recipes import traced
from sparsewave.torch.tracing import Evaluation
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
        self._entries_on: dict[torch.device, Tensor] = {}
        shape = (self.rows.stop - self.rows.start, width)
        self._local = Graph(rows[mine] - self.rows.start, columns[mine], shape)

    def spmm(self, x: Tensor, values: Tensor | None = None, *, reduce: str = "sum") -> Tensor:
        """`rows` of `spmm` on the whole graph, from `columns` of x and `entries` of the values."""
        if torch.compiler.is_compiling():  # As a decorator, it would double the time to import.
            return torch.compiler.disable(self.spmm)(x, values, reduce=reduce)
        with self._failing_together():
            self._check("x", x, -2)
            if not x.is_floating_point():
                raise InputError(f"x must hold floats, not {x.dtype}")
        fact = f"takes the {reduce} of {_described('x', x, -2)} over {self._identity}"
        number = _agree(self._group, fact, next(_PRODUCT_NUMBERS))
        whole = _GatherRows.apply(x.movedim(-2, 0), self._column_shards, self._group, number)
        return functional.spmm(self._local, whole.movedim(0, -2), values, reduce=reduce)

    def aggregate(
        self,
        function: Callable[..., Any],
        *operands: Any,
        reduce: str = "sum",
        empty: float | None = None,
        epilogue: Callable[..., Any] | None = None,
    ) -> Tensor:
        """`rows` of `aggregate` on the whole graph, whose numbers the entries keep.

        A tensor holds this process's `rows`, `columns` or `entries`, according to what indexes it.
        One that is used whole gets this process's part of its gradient.

            y = shard.aggregate(lambda e, x: (x[e.col] - x[e.row]).relu(), x[shard.rows])
        """
        arguments = self._evaluate, self._local, function, operands, reduce, empty, epilogue
        is_compiling = torch.compiler.is_compiling()
        return (torch.compiler.disable(aggregate_by) if is_compiling else aggregate_by)(*arguments)

    def _evaluate(
        self, evaluation: Evaluation, function: Callable[..., Any], operands: tuple[Any, ...]
    ) -> Tensor:
        with self._failing_together():
            equation, given = traced(evaluation, function, operands)
            arguments = zip(equation.arguments, given, strict=True)
            shards = [(a.name, tensor) for a, tensor in arguments if COLUMNS in a.coordinates]
            for name, tensor in shards:
                self._check(name, tensor, 0)
        described = " and ".join(_described(name, tensor, 0) for name, tensor in shards)
        fact = f"takes the {evaluation.reduce} of {described or 'no shard'} over {self._identity}"
        numbers = [
            _agree(self._group, fact, next(_PRODUCT_NUMBERS)) for _ in range(len(shards) or 1)
        ]
        gathered = (
            _GatherRows.apply(tensor, self._column_shards, self._group, number)
            for (_, tensor), number in zip(shards, numbers, strict=False)
        )
        device = next((t.device for t in given if isinstance(t, Tensor)), evaluation.device)
        if device not in self._entries_on:
            with torch.inference_mode(False):  # A later backward pass may have to keep it.
                self._entries_on[device] = self.entries.to(device)
        given += [*gathered, self.rows.start, self._entries_on[device]]
        equation, places = _for_a_shard(equation)
        return evaluation.run(equation, [given[place] for place in places])

    @contextlib.contextmanager
    def _failing_together(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            _agree(self._group, f"finds that {error}")  # Or the others would wait for this one.
            raise

    def __deepcopy__(self, _: object) -> Self:
        return self

    def _check(self, name: str, tensor: Tensor, axis: int) -> None:
        check_operand(name, tensor)
        if torch._C._are_functorch_transforms_active():
            raise NoDerivativeError("a sharded product cannot run inside a transform of torch.func")
        held = self.columns.stop - self.columns.start
        if tensor.dim() < abs(axis) or tensor.size(axis) != held:
            found = f"the shape {tuple(tensor.shape)}"
            raise InputError(f"{name} must have this process's {held} rows, not {found}")


def _described(name: str, shard: Tensor, axis: int) -> str:
    """Returns all that the processes must have in common, in order to gather a tensor."""
    extents = list(map(str, shard.shape))
    extents[axis] = "rows"
    gradient = "a" if shard.requires_grad and torch.is_grad_enabled() else "no"
    return f"{name}, of {shard.dtype} and shape ({', '.join(extents)}) with {gradient} gradient"


@functools.lru_cache(256)
def _for_a_shard(equation: Equation) -> tuple[Equation, list[int]]:
    """Returns the equation over a run of rows, and the places of its arguments.

    After the old arguments come the whole of each that the column indexes, the number of the first
    row, and the numbers of the entries.
    """
    arguments, wholes = list(equation.arguments), {}
    for place, old in enumerate(equation.arguments):
        if COLUMNS in old.coordinates:
            wholes[str(place)] = str(len(arguments))
            arguments.append(old._replace(shape=(-1, *old.shape[1:]), coordinates=(COLUMNS,)))
            arguments[place] = old._replace(coordinates=tuple({*old.coordinates} - {COLUMNS}))
    first_row = Expression("scalar", "i64", detail=str(len(arguments)))
    renumbered = {
        cast(ROW, "i64"): Expression("add", "i64", (cast(ROW, "i64"), first_row)),
        cast(ENTRY, "i64"): load(str(len(arguments) + 1), "i64", [ENTRY]),
    }
    arguments += EquationArgument("a number"), EquationArgument("entries", "i64", (-1,), (ENTRIES,))

    def changed(node: Expression) -> Expression:
        if node.operator == "load" and node.operands[0] == COLUMN:
            return replace(node, detail=wholes[str(node.detail)])
        return renumbered.get(node, node)

    terms = tuple(t._replace(expression=rewritten(t.expression, changed)) for t in equation.terms)
    return replace(equation, terms=terms, arguments=tuple(arguments)).pruned()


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
