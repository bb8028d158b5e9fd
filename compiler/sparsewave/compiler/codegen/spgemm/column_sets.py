"""Two ways in which a group collects the distinct columns of a row's products.

Each returns their number, and lists them in ascending order if it has a `Store`. Both keep a set in
workgroup memory, so the result does not depend on the order in which threads run.
"""

from collections.abc import Callable

from sparsewave.compiler.codegen.primitives.groups import BlockGroup
from sparsewave.compiler.codegen.primitives.ranges import Range
from sparsewave.compiler.codegen.spgemm.products import BEYOND, Factors
from sparsewave.compiler.codegen.spgemm.tiers import GroupArray, RowGroup
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.control import (
    cond,
    for_loop,
    loop,
    map_values,
    when,
    while_loop,
)
from sparsewave.compiler.ir.builder.values import (
    Value,
    bit_count,
    bit_length,
    ceil_div,
    constant,
    maximum,
    minimum,
    select,
)

Store = Callable[[Value, Value], None]
"""Takes a column's rank in its row, and the column."""

HASHED_WORDS = 3
"""For each column of a tier's capacity: two slots of the table, and one of the sorted list."""

_EMPTY = -1
_GOLDEN_RATIO = 0x9E3779B1 - 2**32
_BITMAP_WORDS = 23
"""For each thread. An odd number keeps neighbouring threads in different banks."""


def hashed(
    group: RowGroup,
    factors: Factors,
    entries: Range,
    needed: Value,
    capacity: int,
    store: Store | None,
) -> Value:
    """Collects in a hash table of twice `needed` slots or more, where `needed <= capacity`."""
    word = types.integer(32)
    table = group.array(2 * capacity, factors.column_type)
    bits = bit_length(2 * needed - 1)
    slots = constant(1, word) << bits
    with group.loop(slots) as slot:
        table[slot] = _EMPTY
    with factors.products(group, entries) as step:
        for product in step.products:
            _insert(table, bits, product.column, product.is_present)
    group.barrier()

    @for_loop(group.member, slots, group.size, initial=constant(0, word))
    def own(slot: Value, so_far: Value) -> Value:
        return select(table[slot] != _EMPTY, so_far + 1, so_far)

    end, count = group.prefix_sum(own)
    if store:
        listed = group.array(capacity, table.element)

        @for_loop(group.member, slots, group.size, initial=end - own)
        def _end(slot: Value, place: Value) -> Value:
            column = table[slot]
            with when(column != _EMPTY):
                listed[place] = column
            return select(column != _EMPTY, place + 1, place)

        _sort(group, listed, count)
        with group.loop(count) as rank:
            store(rank.to_index(), listed[rank].to_index())
    return count.to_index()


def _insert(table: GroupArray, bits: Value, column: Value, is_present: Value) -> None:
    """Inserts by linear probing, with an atomic minimum in the place of a compare-and-swap.

    A slot keeps the smaller of two columns, and the larger moves on. So a slot only ever falls,
    and two copies of a column meet in the first slot that nothing smaller takes.
    """
    home = (column.to(bits.type) * _GOLDEN_RATIO) >> (32 - bits)
    mask = (bits.like(1) << bits) - 1

    @while_loop(
        lambda probe: probe[1] != _EMPTY, initial=(home, select(is_present, column, _EMPTY))
    )
    def _settled(probe: tuple[Value, Value]) -> tuple[Value, Value]:
        slot, carried = probe
        old = table.update("minu", slot, carried)
        goes_on = (old != _EMPTY) & (old != carried)
        return (slot + 1) & mask, select(goes_on, maximum(old, carried), _EMPTY)


def _sort(group: RowGroup, keys: GroupArray, count: Value) -> None:
    """Sorts by a bitonic network whose comparators all ascend, so absent keys can count as last."""
    stages, one = bit_length(maximum(group.most(count), 1) - 1), count.like(1)
    group.barrier()
    with loop(0, stages) as stage, loop(0, stage + 1) as step:
        distance = one << (stage - step)
        flipped = select(step == 0, 2 * distance - 1, distance)
        with group.loop((one << stages) >> 1) as pair:
            low = 2 * pair - (pair & (distance - 1))
            high = low ^ flipped
            with when(high < count):
                first, second = keys[low], keys[high]
                with when(first > second):
                    keys[low], keys[high] = second, first
        group.barrier()


def in_bitmap(group: RowGroup, factors: Factors, entries: Range, store: Store | None) -> Value:
    """Collects in a bitmap of one window of columns after another. The group is a whole block."""
    word = types.integer(32)
    bitmap, thread_columns = group.array(_BITMAP_WORDS * group.size, word), 32 * _BITMAP_WORDS

    @while_loop(lambda state: state[0] < BEYOND, initial=(constant(0), constant(0)))
    def done(state: tuple[Value, Value]) -> tuple[Value, Value]:
        floor, before = state
        rest = _columns_from(floor, group, factors, entries)
        window = rest.chunk(constant(0), thread_columns * group.size)
        words = ceil_div(window.length().to(word), 32 * group.size) | 1
        own = Range(group.member * words, (group.member + 1) * words)
        with loop(*own) as at:
            bitmap[at] = 0
        with factors.products(group, entries, window) as step:
            for product in step.products:
                bit = (product.column.to_index() - window.begin).to(word)
                with when(product.is_present):
                    bitmap.update("ori", bit >> 5, bit.like(1) << (bit & 31))
        group.barrier()

        @for_loop(*own, initial=constant(0, word))
        def found(at: Value, so_far: Value) -> Value:
            return so_far + bit_count(bitmap[at])

        end, count = group.prefix_sum(found)
        if store:
            _list_bits(bitmap, own, before + (end - found).to_index(), window.begin, store)
        return select(window.end < rest.end, window.end, BEYOND), before + count.to_index()

    return done[1]


def _columns_from(floor: Value, group: RowGroup, factors: Factors, entries: Range) -> Range:
    """Returns the least range that has all the products' columns from `floor` on."""
    block, nothing = BlockGroup(group.thread), Range(constant(BEYOND), constant(0))

    def hull(one: Range, other: Range) -> Range:
        return Range(minimum(one.begin, other.begin), maximum(one.end, other.end))

    @block.for_loop(entries, initial=nothing)
    def own(entry: Value, so_far: Range) -> Range:
        run = factors.run(entry, Range(floor, constant(BEYOND)))
        return cond(
            run.begin < run.end,
            lambda: hull(so_far, Range(factors.column(run.begin), factors.column(run.end - 1) + 1)),
            so_far,
        )

    whole = block.reduce(own, hull, nothing)
    return map_values(lambda bound: group.thread.wave.broadcast(bound, 0), whole)


def _list_bits(bitmap: GroupArray, words: Range, rank: Value, origin: Value, store: Store) -> None:
    """Stores the column of each bit that is set in those words. Bit 0 is column `origin`."""

    @for_loop(*words, initial=rank)
    def _end(at: Value, first: Value) -> Value:
        @while_loop(lambda left: left[0] != 0, initial=(bitmap[at], first))
        def listed(left: tuple[Value, Value]) -> tuple[Value, Value]:
            bits, rank = left
            store(rank, origin + (32 * at + bit_count(~bits & (bits - 1))).to_index())
            return bits & (bits - 1), rank + 1

        return listed[1]
