"""Chooses row windows for the product of large pruned weights, whose windows list most columns.

Such windows are long and all alike. So a wave takes two strips of rows, which halves its reads of
workgroup memory, and the windows are cut so that the blocks fill the chip in whole rounds. The
numbers come from timings on an H200.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

from sparsewave.bundle.chips import Target
from sparsewave.bundle.computation import Kind
from sparsewave.bundle.formats.windows import NARROW_PANEL, TILE, WIDTHS, WindowKernel
from sparsewave.bundle.matrix_units import SIDE
from sparsewave.runtime.formats import windows
from sparsewave.runtime.formats.structure import Structure
from sparsewave.runtime.formats.window_plans import WindowSchedule
from sparsewave.runtime.formats.workload import Workload

_STRIPS = 2
_SHAPES = {NARROW_PANEL: (64, 16), 32: (128, 16), 64: (128, 12), 128: (128, 8)}
"""For each panel, the height, and how many of the kernel's waves a compute unit holds."""
_LEAST_LISTED = 0.6
"""The share of all columns that a window must list in the sample, which is noisy for full ones."""
_FEWEST_TILES = 24
"""With fewer for each block that the chip holds, windows of one strip are as fast."""
_OVERHEAD_IN_TILES = 16
"""A block takes as long to start and to store its totals as it does over so many tiles."""
_OPERATORS = ["axis", "cast", "cast", "column", "load", "multiply", "value"]
"""The nodes of `value * x[column]`, with both factors widened from 16 bits."""


def choose(workload: Workload, structure: Structure, sampled_height: int) -> WindowSchedule | None:
    panel = next((each for each in _SHAPES if each >= workload.width), WIDTHS[-1])
    schedules = catalog(workload, structure.target)
    if not (schedule := next((each for each in schedules if each.kernel.panel == panel), None)):
        return None
    (height, waves), tiles = _SHAPES[panel], math.ceil(structure.shape[1] / TILE)
    resident = structure.target.chip.compute_units * waves * _STRIPS * SIDE / height
    blocks = windows.window_count(structure, height) * workload.panels(panel)
    most = windows.window_count(structure, sampled_height) * tiles
    lists_most = windows.estimated_tiles(structure, sampled_height) >= _LEAST_LISTED * most
    if not lists_most or tiles < _FEWEST_TILES or blocks * tiles < _FEWEST_TILES * resident:
        return None

    def duration(parts: int) -> int:
        rounds = math.ceil(blocks * parts / resident)
        return rounds * (math.ceil(tiles / parts) + _OVERHEAD_IN_TILES)

    parts = min(range(1, tiles // _FEWEST_TILES + 1), key=duration)
    return replace(schedule, capacity=math.ceil(tiles / parts))


def catalog(workload: Workload, target: Target) -> Iterator[WindowSchedule]:
    if (unit := target.matrix_unit) is None or not _is_plain_product(workload):
        return
    for panel, (height, _) in _SHAPES.items():
        kernel = WindowKernel(height, panel, WIDTHS[0], packed=True, strips=_STRIPS)
        if (schedule := WindowSchedule(unit, kernel, capacity=1)).fits(workload, target.chip):
            yield schedule


def _is_plain_product(workload: Workload) -> bool:
    """Any other weights than the stored values would take registers that these kernels lack."""
    computation = workload.computation
    is_product = sorted(node.operator for node in computation.entry_nodes) == _OPERATORS
    return is_product and computation.kind is Kind.REDUCE and not workload.is_column_major
