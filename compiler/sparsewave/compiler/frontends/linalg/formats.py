"""The sparse tensor encodings that kernels can read."""

import enum
import re
from typing import NamedTuple

from sparsewave.compiler.codegen.primitives.blocks import Blocks
from sparsewave.compiler.ir.bindings import ir

# Not every toolchain shows an encoding's parts, so they are read from its printed form.
_MAP = re.compile(r"map = \(d0, d1\) -> \((.*)\)(?:, (?:pos|crd)Width = \d+)* \}>$")
_LEVEL = re.compile(r"d([01])(?: (floordiv|mod) (\d+))? : (\w+)(?:\((.*)\))?")
_COMMA_BETWEEN_LEVELS = re.compile(r", (?=d\d)")


class LevelLayout(enum.Enum):
    """The types of the two outer levels, without the properties that change no array."""

    CSR = ("dense", "compressed")
    DCSR = ("compressed", "compressed")
    COO = ("compressed nonunique", "singleton")


class Format(NamedTuple):
    """How a matrix is stored. Its *rows* are the outer level's, so CSC's run down the tensor."""

    layout: LevelLayout
    is_transposed: bool
    blocks: Blocks
    is_sorted: bool


class _Level(NamedTuple):
    axis: int
    operator: str | None
    size: int
    type: str
    is_sorted: bool


def is_sparse(value: ir.Value) -> bool:
    type = value.type
    return isinstance(type, ir.RankedTensorType) and "#sparse_tensor." in str(type.encoding)


def format_of(tensor: ir.Value) -> Format | None:
    """Returns the format of a sparse matrix, or None if kernels cannot read it."""
    levels = _levels(str(tensor.type.encoding))
    if len(levels) < 2:
        return None
    rows, columns, *inner = levels
    layout = next((each for each in LevelLayout if each.value == (rows.type, columns.type)), None)
    if layout is None or rows.axis == columns.axis or "mod" in (rows.operator, columns.operator):
        return None
    remainders = [(each.axis, "mod", each.size, "dense") for each in levels[:2] if each.operator]
    found = [level[:4] for level in inner]
    if found not in (remainders, remainders[::-1]) or (inner and layout is LevelLayout.COO):
        return None
    blocks = Blocks(rows.size, columns.size, column_major=found != remainders)
    return Format(layout, rows.axis == 1, blocks, rows.is_sorted and columns.is_sorted)


def has_one_index_type(tensor: ir.Value) -> bool:
    """Returns whether a sparse tensor's positions and coordinates have the same type."""
    return len(set(index_widths(tensor))) == 1


def index_widths(tensor: ir.Value) -> tuple[int, int]:
    """Returns the bits of a sparse tensor's positions and coordinates, or 0 for `index`."""
    widths = dict(re.findall(r"(pos|crd)Width = (\d+)", str(tensor.type.encoding)))
    return int(widths.get("pos", 0)), int(widths.get("crd", 0))


def by_levels(type: ir.Type) -> ir.Type:
    """Returns the type of the same arrays, with a dimension for each level of a matrix's."""
    encoding, dynamic = str(type.encoding), ir.ShapedType.get_dynamic_size()
    levels, shape = _levels(encoding), []
    for axis, operator, size, *_ in levels:
        is_dynamic = type.is_dynamic_dim(axis)
        shape.append(
            size if operator == "mod" else dynamic if is_dynamic else type.shape[axis] // size
        )
    names = [f"d{number}" for number in range(len(levels))]
    subscripts = iter(names)
    encoding = re.sub(r"d\d(?: \w+ \d+)?(?= :)", lambda _: next(subscripts), encoding)
    encoding = encoding.replace("(d0, d1) ->", f"({', '.join(names)}) ->")
    return ir.RankedTensorType.get(shape, type.element_type, ir.Attribute.parse(encoding))


def _levels(encoding: str) -> list[_Level]:
    """Returns the levels of a matrix's encoding, or none if it is a slice or fixes its values."""
    whole, levels = _MAP.search(encoding), []
    for text in _COMMA_BETWEEN_LEVELS.split(whole[1]) if whole else ():
        if (level := _LEVEL.fullmatch(text)) is None:
            return []
        axis, operator, size, type, properties = level.groups()
        listed = set(re.findall(r"\w+", properties or ""))
        type = " ".join([type, *sorted(listed - {"nonordered", "soa"})])
        levels.append(_Level(int(axis), operator, int(size or 1), type, "nonordered" not in listed))
    return levels
