"""Row windows: the format in which neighbouring rows share their columns' dense rows.

A *window* is `height` consecutive rows. The columns that they name are listed once each, in rising
order, and cut into *tiles* of 32. So a tile is far fuller than a block of the matrix would be. Its
*slots* are the pairs of a row and a listed column, and the *fill* is the share that hold entries.

| Array | One element for each | Holds |
| --- | --- | --- |
| `tile_starts` | window, and one more | The window's first tile. Every window has one |
| `tile_columns` | column of a tile | The column. A window's last is repeated to the tile's end |
| `tile_masks` | row of a tile | Bit k is set if the row has an entry in the tile's column k |
| `slot_values` | slot, row by row | In a reduction, the entry's value or zero |
| `line_starts` | row of a tile, and one more | If the values are `packed`, the pairs before it |
| `part_rows` | part | Its window. One of more than `capacity` tiles is split into parts |

*Packed* values leave out each even slot and its neighbour where neither has an entry. A `VECTOR` of
spare values follows them, since a lane loads as many as if none were left out.

CSR's rows must be sorted and without duplicates, since an entry's position is found by counting
the bits before its own. That is how a map's values are read, and how entries are
numbered. `split_rows` has the parts' arrays, with a window for a row and a counter for each thread.

The blocks take the parts, then the windows; with *short* windows, which need no matrix unit, the
waves do. Each is taken once for each panel of each head.
"""

from dataclasses import dataclass

from sparsewave.bundle.chips import Target
from sparsewave.bundle.computation import Computation, Kind
from sparsewave.bundle.formats import csr, split_rows
from sparsewave.bundle.formats.tiling import Tiling
from sparsewave.bundle.matrix_units import SIDE, MatrixUnit
from sparsewave.bundle.operand import Operand, scalar
from sparsewave.bundle.request import Request, Setting

VERSION = 2
TILE = 32
VECTOR = 8
"""The elements in one access to a dense row. It divides each width, and its bytes each address."""
WIDTHS = (32, 64, 128)
"""The panels and depths that there are kernels for."""
NARROW_PANEL = SIDE
"""A further panel, for a sum without dot products."""


def staged_size(width: int) -> int:
    """Returns the elements of LDS for a tile's dense rows, with gaps that spread the banks."""
    return TILE * (width + 2 * VECTOR)


@dataclass(frozen=True)
class WindowKernel:
    """The shape of a block's work. Each of its waves takes some *strips* of 16 rows."""

    height: int
    panel: int
    """The features that a block covers at once."""
    depth: int
    """The most terms in a dot product. If there is one, a `panel` as wide holds all features."""
    packed: bool
    """Whether `slot_values` are packed, which takes fewer bytes and more loads."""
    strips: int = 1
    """A wave's strips share its reads of the tile's dense rows."""

    def block_size(self, unit: MatrixUnit) -> int:
        return self.height // (self.strips * SIDE) * unit.wave_size

    def request(
        self, computation: Computation, types: csr.MatrixTypes, target: Target, unit: MatrixUnit
    ) -> Request:
        storage = _storage(computation, types) + [Operand("line_starts", "i32")] * self.packed
        config: dict[str, Setting] = {"unit": unit.name, "block_size": self.block_size(unit)}
        config |= {"panel": self.panel, "depth": self.depth, "packed": self.packed}
        if self.strips > 1:  # Packs know the other kernels without this setting.
            config["strips"] = self.strips
        return Request.to_compute(computation, "row-windows", config, storage, target, VERSION)


def short_request(
    computation: Computation,
    types: csr.MatrixTypes,
    tiling: Tiling,
    height: int,
    target: Target,
    whole_panels: bool,
) -> Request:
    storage = _storage(computation, types)
    config = {**tiling.attributes(), "height": height}
    if whole_panels:  # Packs know the other kernels without this setting.
        config["whole_panels"] = True
    return Request.to_compute(computation, "short-windows", config, storage, target, VERSION)


def _storage(computation: Computation, types: csr.MatrixTypes) -> list[Operand]:
    is_map = computation.kind is Kind.MAP
    storage = [
        Operand("slot_values", each.element) if each.name == "values" and not is_map else each
        for each in csr.operands(computation, types)
    ]
    storage += [Operand(n, types.index) for n in ("tile_starts", "tile_columns", "part_rows")]
    storage += [Operand("tile_masks", "i32"), scalar("capacity", "index")]
    if is_map:
        return [*storage, Operand("split_rows", types.index)]
    return [*storage, *split_rows.operands(computation, types.index)]
