"""The sparse tensor encodings that the dialect has operations for."""

import enum
import functools
import itertools
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import loop
from sparsewave.compiler.ir.operations import create

_WIDTHS = {0, 8, 16, 32, 64}
"""The bit widths of positions and coordinates. 0 is `index`."""


class LevelLayout(enum.Enum):
    CSR = ("i : dense, j : compressed",)
    COO = (
        "i : compressed(nonunique), j : singleton",
        "i : compressed(nonunique), j : singleton(soa)",
    )
    BSR = (
        "i floordiv {size} : dense, j floordiv {size} : compressed, "
        "i mod {size} : dense, j mod {size} : dense",
    )


class Format(NamedTuple):
    layout: LevelLayout
    block_size: int


def is_dense(tensor: ir.Value) -> bool:
    return tensor.type.encoding is None


def format_of(tensor: ir.Value) -> Format | None:
    """Returns the format of a sparse tensor, or None if the dialect has no operation for it.

    Not every toolchain shows an encoding's parts, so it is compared whole with those that have the
    numbers that it prints.
    """
    encoding = tensor.type.encoding
    if encoding is None:
        return None
    numbers = {0, *map(int, re.findall(r"\b\d+\b", str(encoding)))}
    widths = numbers & _WIDTHS
    for layout, positions, coordinates in itertools.product(LevelLayout, widths, widths):
        sizes = numbers - {0, 1} if layout is LevelLayout.BSR else [1]
        for levels, size in itertools.product(layout.value, sizes):
            if encoding == ir.Attribute.parse(
                f"#sparse_tensor.encoding<{{map = (i, j) -> ({levels.format(size=size)}), "
                f"posWidth = {positions}, crdWidth = {coordinates}}}>"
            ):
                return Format(layout, size)
    return None


@contextmanager
def buffers(tensor: ir.Value, layout: LevelLayout) -> Iterator[dict[str, Array]]:
    """Yields the tensor's arrays, without their spare capacity, under the dialect's names."""
    take = functools.partial(_buffer, tensor)
    if layout is LevelLayout.COO:
        indices = {"rows": take("coordinates", level=0)}
    else:
        indices = {"offsets": take("positions", level=1)}
    indices["columns"] = take("coordinates", level=1)
    # An operation's index arrays have one type, so the narrower is copied.
    widest = max((array.element for array in indices.values()), key=types.bits)
    copies = {name: _widened(a, widest) for name, a in indices.items() if a.element != widest}
    yield indices | copies | {"values": take("values")}
    for copy in copies.values():
        create("memref.dealloc", [copy.handle])


def _widened(narrow: Array, element: ir.Type) -> Array:
    size, type = narrow.size(), ir.MemRefType.get(narrow.handle.type.shape, element)
    segments = ir.DenseI32ArrayAttr.get([1, 0])
    wide = Array(create("memref.alloc", [size.handle], [type], operandSegmentSizes=segments).result)
    with loop(0, size) as at:
        wide[at] = narrow[at].to(element, signed=False)
    return wide


def _buffer(tensor: ir.Value, name: str, **numbers: int) -> Array:
    attributes = {key: ir.IntegerAttr.get(ir.IndexType.get(), n) for key, n in numbers.items()}
    op = ir.Operation.create(
        f"sparse_tensor.{name}", operands=[tensor], attributes=attributes, infer_type=True
    )
    return Array(op.result)
