"""Position space: loops over stored positions, and their distribution, for any operator."""

from sparsewave.compiler.dialect import checks
from sparsewave.compiler.dialect.fields import (
    Enumeration,
    FloatArray,
    Index,
    IndexArray,
    IndexResult,
    Indices,
    Integer,
    IntegerList,
    OptionalInteger,
)
from sparsewave.compiler.dialect.operation import Operation
from sparsewave.compiler.dialect.regions import Region
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.values import Value
from sparsewave.compiler.ir.operations import known_integer


class PositionSplit(Operation):
    """The quotient and the remainder of a position."""

    name = "sparsewave.position_split"
    syntax = "$position by $factor attr-dict : index"
    pure = True

    position = Index()
    factor = Integer(minimum=1)
    outer = IndexResult()
    inner = IndexResult()


class PositionSpace(Operation):
    """A worker's contiguous share of a range. The first (span mod count) get one position more."""

    name = "sparsewave.position_space"
    syntax = "$lower to $upper partition $worker of $count attr-dict : index"
    pure = True

    lower = Index()
    upper = Index()
    worker = Index()
    count = Index(minimum=1)
    begin = IndexResult()
    end = IndexResult()

    def verify(self) -> None:
        _verify_range(self, self.lower, self.upper)
        worker, count = known_integer(self.worker.handle), known_integer(self.count.handle)
        if worker is not None and count is not None and worker >= count:
            raise self.error(f"'worker' must be less than 'count', {count}, but is {worker}")


class PositionFor(Operation):
    """Loops over a worker's chunk. The region gets the position and its index in the chunk."""

    name = "sparsewave.position_for"
    syntax = "$worker in $lower to $upper by $factor : index $body attr-dict"

    lower = Index()
    upper = Index()
    worker = Index()
    factor = Integer(minimum=1)
    body = Region(lambda _: [types.index()] * 2)

    def verify(self) -> None:
        _verify_range(self, self.lower, self.upper)


class PositionReorder(Operation):
    """A loop nest, with `order` from outermost to innermost. The region gets the axes in order."""

    name = "sparsewave.position_reorder"
    syntax = "lower ($lower) upper ($upper) order = $order $body attr-dict"

    lower = Indices()
    upper = Indices()
    order = IntegerList()
    body = Region(lambda op: [types.index()] * len(op.lower))

    def verify(self) -> None:
        _verify_axes(self)


class PositionCollapse(Operation):
    """Runs the region at the point of a loop nest that `worker` numbers, if there is one."""

    name = "sparsewave.position_collapse"
    syntax = "$worker in lower ($lower) upper ($upper) order = $order $body attr-dict"

    worker = Index()
    lower = Indices()
    upper = Indices()
    order = IntegerList()
    body = Region(lambda op: [types.index()] * len(op.lower))

    def verify(self) -> None:
        _verify_axes(self)


class PositionParallel(Operation):
    """Runs `count` workers. The region gets the worker, the participant and their number."""

    name = "sparsewave.position_parallel"
    syntax = "$count mapping = $mapping [block_size = $block_size] $body attr-dict"

    count = Index()
    mapping = Enumeration("thread", "wave", "block")
    block_size = OptionalInteger(minimum=1, maximum=1024, stored_as="blockSize")
    body = Region(lambda _: [types.index()] * 3)


class PositionReduce(Operation):
    """Zeroes `out`. For each position the region yields a key and a value to add to out[key]."""

    name = "sparsewave.position_reduce"
    syntax = "$lower to $upper into $out kind = $kind $body attr-dict : index, types"

    lower = Index()
    upper = Index()
    out = FloatArray()
    kind = Enumeration("sum")
    body = Region(lambda _: [types.index()], yields=lambda op: [types.index(), op.out.element])

    def verify(self) -> None:
        _verify_range(self, self.lower, self.upper)


class CsrRowAtPosition(Operation):
    """The row that holds a position. Empty rows are skipped."""

    name = "sparsewave.csr_row_at_position"
    syntax = "$offsets at $position attr-dict : types"
    pure = True

    offsets = IndexArray()
    position = Index()
    row = IndexResult()

    def verify(self) -> None:
        checks.at_least(self, "offsets", 2)


class CsrCoordinates(Operation):
    """The row that holds a position, and the column stored there."""

    name = "sparsewave.csr_coordinates"
    syntax = "$offsets, $columns at $position attr-dict : types"
    pure = True

    offsets = IndexArray()
    columns = IndexArray()
    position = Index()
    row = IndexResult()
    column = IndexResult()

    def verify(self) -> None:
        checks.same_element_type(self, "offsets", "columns")
        checks.at_least(self, "offsets", 2)
        position, length = known_integer(self.position.handle), checks.static_size(self.columns)
        if position is not None and length is not None and position >= length:
            raise self.error(
                f"'position' must be less than the length of 'columns', {length}, but is {position}"
            )


def _verify_range(op: Operation, lower: Value, upper: Value, axis: str = "") -> None:
    low, high = known_integer(lower.handle), known_integer(upper.handle)
    if low is not None and high is not None and low > high:
        raise op.error(f"'lower{axis}' must not exceed 'upper{axis}', {high}, but is {low}")


def _verify_axes(op: PositionReorder | PositionCollapse) -> None:
    lower, upper = op.lower, op.upper
    if len(lower) != len(upper):
        raise op.error(
            f"'upper' must have as many bounds as 'lower', {len(lower)}, but has {len(upper)}"
        )
    if len(lower) < 2:
        raise op.error(f"must have at least two axes, but has {len(lower)}")
    if sorted(op.order) != list(range(len(lower))):
        raise op.error(f"'order' must be a permutation of 0 to {len(lower) - 1}, but is {op.order}")
    for axis, bounds in enumerate(zip(lower, upper, strict=True)):
        _verify_range(op, *bounds, axis=f"[{axis}]")
