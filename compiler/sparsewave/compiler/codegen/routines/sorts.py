"""Stable sorts of keys that are not negative. `bundle.formats.sorting` describes the passes."""

import operator

from sparsewave.bundle.formats.sorting import DIGITS, TILE
from sparsewave.compiler.codegen.primitives.groups import BlockGroup, Grid, WaveGroup
from sparsewave.compiler.codegen.primitives.integers import Integers
from sparsewave.compiler.codegen.primitives.ranges import Range
from sparsewave.compiler.codegen.routines.routine import routine
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import for_loop, loop, when
from sparsewave.compiler.ir.builder.launch import launch
from sparsewave.compiler.ir.builder.values import Value, ceil_div, constant


@routine
def sort_by_ranks(grid: Grid, keys: Integers, sorted_keys: Integers, order: Integers) -> None:
    """A wave finds a key's place by counting the keys that go before it."""
    with grid.groups(WaveGroup, keys.size()) as wave:
        key, word = keys[wave.item], types.integer(32)

        @wave.for_loop(Range.up_to(keys.size()), initial=constant(0, word))
        def before(other: Value, so_far: Value) -> Value:
            bound = key + (other < wave.item).to(key.type, signed=False)
            return so_far + (keys[other] < bound).to(word, signed=False)

        place = wave.reduce(before, operator.add, before.like(0)).to_index()
        with wave.leader():
            sorted_keys[place], order[place] = key, wave.item


@routine
def count_digits(grid: Grid, keys: Integers, shift: Value, counts: Integers) -> None:
    """Counts each tile's keys by digit, so that a prefix sum gives where those keys go."""
    tiles = ceil_div(keys.size(), TILE)
    # No barrier stands under a condition, where it would crash PoCL.
    with launch(tiles, grid.block_size, grid.wave_size, grid.name) as thread:
        block = BlockGroup(thread)
        histogram = block.thread.workgroup_array(DIGITS, types.integer(32))
        with when(block.member < DIGITS):
            histogram[block.member] = 0
        block.thread.barrier()
        with block.loop(Range.up_to(keys.size()).chunk(block.item, TILE)) as at:
            histogram.relaxed_update(
                "addi", _digit(keys[at], shift), constant(1, histogram.element)
            )
        block.thread.barrier()
        with when(block.member < DIGITS):
            counts.set_count(block.member * tiles + block.item, histogram[block.member])


@routine
def move_by_digit(
    grid: Grid,
    keys: Integers,
    order: Integers,
    shift: Value,
    starts: Integers,
    moved_keys: Integers,
    moved_order: Integers,
) -> None:
    """Moves each key and its original position to where one digit puts them."""
    tiles = ceil_div(keys.size(), TILE)
    with grid.groups(BlockGroup, tiles) as block:
        tile = Range.up_to(keys.size()).chunk(block.item, TILE)
        sources, digit_starts = _sort_tile(block, keys, tile, shift)
        # Neighbouring threads take neighbours in the sorted tile, so their stores coalesce.
        with block.loop(Range.up_to(tile.length())) as rank:
            source = tile.begin + sources[rank].to_index()
            digit = _digit(key := keys[source], shift)
            place = starts[digit * tiles + block.item] + rank - digit_starts[digit].to_index()
            moved_keys[place], moved_order[place] = key, order.or_identity(source)


def _sort_tile(block: BlockGroup, keys: Integers, tile: Range, shift: Value) -> tuple[Array, Array]:
    """Returns the tile's positions in the order of their digits, and where each digit starts.

    Each thread counts the digits of a stretch of keys, in counters of its own. A prefix sum over
    the counters, by digit and then by thread, gives each thread the next place for each digit.
    """
    thread, short = block.thread, types.integer(16)
    counters = thread.workgroup_array(DIGITS * block.size, short)
    sources, digit_starts = (thread.workgroup_array(size, short) for size in (TILE, DIGITS))
    stretch = tile.chunk(block.member, TILE // block.size)
    share = Range(block.member * DIGITS, (block.member + 1) * DIGITS)

    def take_place(at: Value) -> Value:
        counter = _digit(keys[at], shift) * block.size + block.member
        counters[counter] = (place := counters[counter]) + 1
        return place.to_index()

    for digit in range(DIGITS):
        counters[digit * block.size + block.member] = 0
    with loop(*stretch) as at:
        take_place(at)
    thread.barrier()

    @for_loop(*share, initial=constant(0, short))
    def own(at: Value, so_far: Value) -> Value:
        return so_far + counters[at]

    through, _ = block.prefix_sum(own.to(types.integer(32)))

    @for_loop(*share, initial=through.to(short) - own)
    def _end(at: Value, start: Value) -> Value:
        count, counters[at] = counters[at], start
        return start + count

    with when(share.begin % block.size == 0):
        digit_starts[share.begin // block.size] = counters[share.begin]
    thread.barrier()
    with loop(*stretch) as at:
        sources[take_place(at)] = at - tile.begin
    thread.barrier()
    return sources, digit_starts


def _digit(key: Value, shift: Value) -> Value:
    return (key >> shift) % DIGITS
