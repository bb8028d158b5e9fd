"""The traversal of `bundle.formats.windows` that needs no matrix unit, and so rounds nothing.

A lane holds its features of all of a window's rows. It loads a listed column's dense rows once, and
takes them into each row that has an entry there. Padding is skipped, so it multiplies nothing.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from sparsewave.bundle.formats.windows import TILE
from sparsewave.compiler.codegen.evaluation import BoundComputation, Scope
from sparsewave.compiler.codegen.primitives.groups import Grid, WaveGroup
from sparsewave.compiler.codegen.primitives.lane_groups import LaneGroup
from sparsewave.compiler.codegen.traversals.short_walk import ShortWalk
from sparsewave.compiler.codegen.traversals.traversal import TiledTraversal, powers_of_two
from sparsewave.compiler.codegen.traversals.window_stretches import Stretches, window_storage
from sparsewave.compiler.dialect.compute import Compute
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.control import when
from sparsewave.compiler.ir.builder.values import Value

_MOST_ROWS = 16


@dataclass(frozen=True, kw_only=True)
class ShortWindows(TiledTraversal):
    """Each wave takes a window, or a part of one. Its lane groups take chunks of a tile in turn."""

    name = "short-windows"

    height: int = 1
    whole_panels: bool = False
    """Whether all dense rows have one length, which is a multiple of the panel."""

    def storage(self, op: Compute) -> Mapping[str, str]:
        return window_storage(op)

    def values_name(self, op: Compute) -> str:
        return "values" if op.kind == "map" else "slot_values"

    def objections(self, op: Compute, wave_size: int) -> Iterator[str]:
        yield from super().objections(op, wave_size)
        yield from powers_of_two(self, height=_MOST_ROWS)
        if wave_size * self.chunk > TILE * self.lanes:
            yield f"needs the chunks of a wave's lane groups to fit a tile of {TILE}"

    def emit(self, op: Compute, grid: Grid) -> None:
        computation = BoundComputation(op, self.tiling, is_tuned=True)
        stretches = Stretches(computation, self.height)
        with (
            grid.groups(WaveGroup, stretches.count) as wave,
            stretches.take(_uniform(wave)) as stretch,
        ):
            group = LaneGroup(wave.thread, self.tiling, wave.member % self.lanes)
            groups = replace(self.tiling, lanes=grid.wave_size // self.lanes)
            peers = LaneGroup(wave.thread, groups, wave.member // self.lanes, stride=self.lanes)
            lane = computation.scope(stretch.panel, group)
            lane = _with_whole_panels(lane) if self.whole_panels else lane
            walk = ShortWalk(stretches, stretch, lane, peers)
            if op.kind == "map":
                walk.store_entries()
                return
            # Each group ends up with the totals of its own share of the rows.
            states = peers.reduce_scatter(walk.states(), computation.reduction.combine)
            holders = replace(self.tiling, lanes=min(groups.lanes, self.height) * self.lanes)
            with when(wave.member < holders.lanes if groups.lanes > self.height else None):
                numbers = (peers.lane + at * groups.lanes for at in range(len(states)))
                rows = [stretches.row(stretch, lane, number) for number in numbers]
                stretches.store_rows(
                    stretch, LaneGroup(wave.thread, holders, wave.member), rows, states
                )


def _with_whole_panels(lane: Scope) -> Scope:
    """Axes that share a panel go on sharing one, since they then share their loads."""
    whole = {panel: replace(panel, is_whole=True) for panel in lane.panels.values()}
    return lane.bind({}, {axis: whole[panel] for axis, panel in lane.panels.items()})


def _uniform(wave: WaveGroup) -> Value:
    """Returns the wave's item in such a way that assemblers know all lanes to have the same."""
    thread = wave.thread
    in_block = thread.wave.broadcast(thread.wave_in_block.to(types.integer(32)), 0)
    return thread.block * thread.waves_per_block + in_block.to_index()
