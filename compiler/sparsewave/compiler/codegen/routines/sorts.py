"""Stable sorts of keys that are not negative."""

import operator

from sparsewave.bundle.formats.sorting import DIGITS
from sparsewave.compiler.codegen.primitives.groups import BlockGroup, Grid, WaveGroup
from sparsewave.compiler.codegen.primitives.integers import Integers
from sparsewave.compiler.codegen.primitives.ranges import Range
from sparsewave.compiler.codegen.routines.routine import routine
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array, device_buffer
from sparsewave.compiler.ir.builder.control import for_loop, loop, when
from sparsewave.compiler.ir.builder.launch import launch
from sparsewave.compiler.ir.builder.values import Value, constant, maximum, minimum, select

_TILE = 2048
"""The keys that a block sorts in workgroup memory at once."""
_MOST_BLOCKS = 512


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
def sort_by_digit(
    grid: Grid,
    keys: Integers,
    order: Integers,
    shift: Value,
    moved_keys: Integers,
    moved_order: Integers,
) -> None:
    """Moves each key and its original position to where one digit puts them."""
    everything = Range.up_to(keys.size())
    blocks = maximum(minimum(everything.chunk_count(_TILE), _MOST_BLOCKS), 1)
    with device_buffer(DIGITS * _MOST_BLOCKS, types.integer(64)) as buffer:
        counts = Integers(buffer.handle)
        # No barrier stands under a condition, where it would crash PoCL.
        with launch(blocks, grid.block_size, grid.wave_size, grid.helper("count").name) as thread:
            block = BlockGroup(thread)
            histogram = _histogram(block, keys, everything.share(block.item, blocks), shift)
            with when(block.member < DIGITS):
                counts[block.member * blocks + block.item] = histogram[block.member]
        with launch(blocks, grid.block_size, grid.wave_size, grid.name) as thread:
            block = BlockGroup(thread)
            share, places = everything.share(block.item, blocks), _places(block, counts, blocks)
            with loop(0, share.chunk_count(_TILE)) as number:
                tile = share.chunk(number, _TILE)
                sources, starts = _sort_tile(block, keys, tile, shift)
                # Neighbouring threads take neighbours in the sorted tile, so their stores coalesce.
                with block.loop(Range.up_to(tile.length())) as rank:
                    source = tile.begin + sources[rank]
                    digit = _digit(key := keys[source], shift)
                    place = places[digit] + rank - starts[digit]
                    moved_keys[place], moved_order[place] = key, order.or_identity(source)
                thread.barrier()
                with when(block.member < DIGITS):
                    places[block.member] += starts.span(block.member).length()
                thread.barrier()


def _histogram(block: BlockGroup, keys: Integers, share: Range, shift: Value) -> Array:
    histogram = block.thread.workgroup_array(DIGITS, types.integer(32))
    with when(block.member < DIGITS):
        histogram[block.member] = 0
    block.thread.barrier()
    with block.loop(share) as at:
        histogram.relaxed_update("addi", _digit(keys[at], shift), constant(1, histogram.element))
    block.thread.barrier()
    return histogram


def _places(block: BlockGroup, counts: Integers, blocks: Value) -> Integers:
    """Returns where the block's first key of each digit goes.

    Each block sums the counts of all, which takes less time than a launch that would do so once.
    """
    lanes = block.size // DIGITS
    digit, lane, zero = block.member // lanes, block.member % lanes, constant(0)

    @for_loop(lane, blocks, lanes, initial=(zero, zero))
    def sums(other: Value, so_far: tuple[Value, Value]) -> tuple[Value, Value]:
        count = counts[digit * blocks + other]
        return so_far[0] + count, so_far[1] + select(other < block.item, count, 0)

    in_all, in_earlier = sums
    before = block.prefix_sum(in_all)[0] - in_all
    before += block.thread.wave.reduce(in_earlier, operator.add, group=lanes)
    places = _shared(block, DIGITS, 64)
    with when(lane == 0):
        places[digit] = before
    return places


def _shared(block: BlockGroup, count: int, bits: int) -> Integers:
    return Integers(block.thread.workgroup_array(count, types.integer(bits)).handle)


def _sort_tile(
    block: BlockGroup, keys: Integers, tile: Range, shift: Value
) -> tuple[Integers, Integers]:
    """Returns the tile's positions in the order of their digits, and the digits' offsets.

    Each thread counts the digits of a stretch of keys, in counters of its own. A prefix sum over
    the counters, by digit and then by thread, gives each thread the next place for each digit.
    """
    thread, short = block.thread, types.integer(16)
    counters = thread.workgroup_array(DIGITS * block.size, short)
    sources, digit_starts = _shared(block, _TILE, 16), _shared(block, DIGITS + 1, 16)
    stretch = tile.chunk(block.member, _TILE // block.size)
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
    with block.leader():
        digit_starts[DIGITS] = tile.length()
    thread.barrier()
    with loop(*stretch) as at:
        sources[take_place(at)] = at - tile.begin
    thread.barrier()
    return sources, digit_starts


def _digit(key: Value, shift: Value) -> Value:
    return (key >> shift) % DIGITS
