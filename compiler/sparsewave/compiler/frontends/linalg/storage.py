"""A sparse matrix's arrays, and the searches with which a kernel finds a row or an entry."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from sparsewave.compiler.codegen.primitives.integers import first_where
from sparsewave.compiler.codegen.primitives.ranges import Range, unravel
from sparsewave.compiler.dialect.positions import PositionParallel
from sparsewave.compiler.frontends.linalg.dense_operands import scratch
from sparsewave.compiler.frontends.linalg.formats import Format, LevelLayout
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import cond, loop
from sparsewave.compiler.ir.builder.values import Value, constant


@contextmanager
def each_index(shape: Sequence[Value], name: str | None) -> Iterator[tuple[Value, ...]]:
    """Builds a kernel whose body one thread runs for each index of `shape`."""
    count = functools.reduce(Value.__mul__, shape, constant(1))
    kernel = PositionParallel.build(count=count, mapping="thread", kernel_name=name)
    with kernel.body.define() as (worker, *_):
        yield tuple(unravel(worker, shape)) if shape else ()


def helper_name(name: str | None, job: str) -> str | None:
    return name and f"{name}_{job}"


class MatrixArrays:
    """The arrays of a sparse tensor, without their spare capacity."""

    def __init__(self, tensor: ir.Value, format: Format) -> None:
        self.format, take = format, functools.partial(_buffer, tensor)
        self.indices: dict[str, Array] = {}
        """`rows` has the row of each entry in COO, and of each offset in DCSR."""
        if format.layout is not LevelLayout.CSR:
            self.indices["rows"] = take("coordinates", level=0)
        if format.layout is not LevelLayout.COO:
            self.indices["offsets"] = take("positions", level=1)
        self.indices["columns"] = self.columns = take("coordinates", level=1)
        self.values = take("values")
        self._stored_rows = self.indices["rows"].size() if "rows" in self.indices else None

    @contextmanager
    def offsets(self, rows: Value, name: str | None) -> Iterator[Array]:
        """Yields CSR's offsets for a matrix of that many rows. A kernel expands DCSR's or COO's."""
        if self.format.layout is LevelLayout.CSR:
            yield self.indices["offsets"]
            return
        count = rows // self.format.blocks.height + 1
        element = self.indices["offsets"].element if "offsets" in self.indices else types.index()
        with scratch([count], element) as offsets:
            with each_index([count], helper_name(name, "offsets")) as (block_row,):
                offsets[block_row] = self._start_of(block_row)
            yield offsets

    def positions(self, row: Value) -> Range:
        return self.format.blocks.positions(self._blocks_of(row))

    def at(self, row: Value, position: Value) -> tuple[Value, Value]:
        """Returns the column and the value at one of a row's positions."""
        blocks = self.format.blocks
        block, across = position // blocks.width, position % blocks.width
        column = self.columns[block].to_index() * blocks.width + across
        return column, self.values[blocks.entry(block, row % blocks.height, across)]

    def find(self, row: Value, column: Value) -> tuple[Value, Value]:
        """Returns whether an entry is stored, and if so its position in its row."""
        width, span = self.format.blocks.width, self._blocks_of(row)
        block = _lower_bound(self.columns, span, column // width)
        is_stored = cond(
            block < span.end,
            lambda: self.columns[block].to_index() == column // width,
            constant(0, types.integer(1)),
        )
        return is_stored, block * width + column % width

    def _blocks_of(self, row: Value) -> Range:
        block_row = row // self.format.blocks.height
        return Range(self._start_of(block_row), self._start_of(block_row + 1))

    def _start_of(self, block_row: Value) -> Value:
        at = block_row
        if self._stored_rows is not None:
            at = _lower_bound(self.indices["rows"], Range.up_to(self._stored_rows), block_row)
        return self.indices["offsets"][at].to_index() if "offsets" in self.indices else at


@contextmanager
def in_one_type(arrays: Sequence[Array], at_least: int = 0) -> Iterator[list[Array]]:
    """Yields index arrays in one type, as the named operations need. The host widens the others."""
    widest = max((array.element for array in arrays), key=types.bits)
    if types.bits(widest) < at_least:
        widest = types.integer(at_least)
    with ExitStack() as copies:

        def widened(narrow: Array) -> Array:
            wide = copies.enter_context(scratch([narrow.size()], widest))
            with loop(0, narrow.size()) as at:
                wide[at] = narrow[at].to(widest, signed=False)
            return wide

        yield [array if array.element == widest else widened(array) for array in arrays]


def _lower_bound(ascending: Array, span: Range, wanted: Value) -> Value:
    """Returns the first place in `span` that holds at least `wanted`, or else its end."""
    return first_where(lambda at: ascending[at].to_index() >= wanted, span)


def _buffer(tensor: ir.Value, name: str, **numbers: int) -> Array:
    attributes = {key: ir.IntegerAttr.get(ir.IndexType.get(), n) for key, n in numbers.items()}
    op = ir.Operation.create(
        f"sparse_tensor.{name}", operands=[tensor], attributes=attributes, infer_type=True
    )
    return Array(op.result)
