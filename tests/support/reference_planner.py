"""The formats' arrays, built by plain loops on the host, for the device's planner to equal."""

import itertools
import math

import numpy as np

from sparsewave.bundle.formats import segments, sell, tiles, windows
from sparsewave.bundle.formats.tiling import ABSENT, NEAR_LIMIT, SHUFFLE_REACH, Tiling
from sparsewave.runtime.formats.segments import COLUMN_BITS, Cut, pack_for_map, pack_for_reduction
from sparsewave.runtime.formats.sell import SellFormat
from sparsewave.runtime.formats.tiles import TileFormat
from sparsewave.sparse.matrix import opened


def arrays_of(packing):
    """Returns a packing's arrays on the host, with its value order as `order`."""
    arrays = {**packing.arrays, **({"order": packing.value_order} if packing.value_order else {})}
    return {name: array.to_numpy() for name, array in arrays.items()}


def assert_equal(packing, expected):
    arrays = arrays_of(packing)
    assert arrays.keys() == expected.keys()
    for name, array in arrays.items():
        found = array.view(np.uint16) if array.dtype == np.int16 else array  # As kernels read them.
        wanted = np.array(expected[name], np.int64)
        wanted[wanted == ABSENT] = np.array(ABSENT).astype(found.dtype)
        np.testing.assert_array_equal(found, wanted, name)
    assert packing.parts == len(expected.get("split_rows", ())) // 2


def check_random_layouts(A, random):
    """Packs a `SparseMatrix` into each format, with random settings."""

    def one_of(*choices):
        return int(random.choice(choices))

    csr, structure = opened(A).to_csr(), opened(A).pattern.outline
    wave, skips_empty = structure.target.wave_size, bool(one_of(0, 1))
    kernel = tiles.TileKernel(one_of(8, 64, 192), one_of(1, 2, 8, 16))
    assert_equal(TileFormat(kernel).pack(structure, structure.columns), tile_arrays(csr, kernel))
    layout = SellFormat(sell.SellKernel(128, 8), one_of(1, 3, 16), one_of(1, 100, 8192))
    assert_equal(layout.pack(structure, structure.columns), sell_arrays(csr, layout, wave))
    tiling = Tiling(one_of(1, 2, 8, 32), 1, 1, one_of(2, 4, 16), one_of(64, 256))
    cut = Cut(steps := one_of(1, 2, 5), steps * one_of(1, 4), one_of(1, 20, 1024))
    assert_equal(pack_for_map(structure, tiling, cut), map_arrays(csr, tiling, cut, wave))
    expected = reduction_arrays(csr, tiling, cut, wave, skips_empty)
    assert_equal(pack_for_reduction(structure, tiling, cut, skips_empty), expected)


def tile_arrays(csr, kernel):
    rows, capacity, width = _rows(csr), kernel.slots, tiles.load_width(kernel.depth)
    parts, split_rows = _parts(rows, capacity)
    cut = [(row, [], list(entries)) for row, entries in parts]
    starts = np.cumsum([0, *(max(len(entries), 1) for entries in rows)])
    stretches, last = starts // (capacity * tiles.TILES_IN_STRETCH), None
    for row, entries in enumerate(rows):
        if len(entries) > capacity:
            last = None
            continue
        slots = list(entries) or [ABSENT]
        if not last or len(last[2]) + len(slots) > capacity or stretches[row] != stretches[last[0]]:
            cut.append(last := (row, [], []))
        last[2].extend(slots)
        last[1].append(len(last[2]) - 1)

    arrays = {"tiles": [], "marks": [], "slot_columns": [], "order": [], "split_rows": split_rows}
    for row, ends, slots in cut:
        by_thread = np.reshape(_padded(slots, capacity), (kernel.block_size, -1, width))
        order = by_thread.swapaxes(0, 1).ravel().tolist()
        base, columns = _rebased(_columns(csr, order))
        arrays["tiles"] += row, len(ends), base, 0
        arrays["order"] += order
        arrays["slot_columns"] += columns
        for first in range(0, capacity, kernel.depth):
            before, after = np.searchsorted(ends, [first, first + kernel.depth])
            bits = sum(1 << (end - first) for end in ends[before:after])
            arrays["marks"].append(bits | int(before) << tiles.ROWS_SHIFT)
    return arrays


def sell_arrays(csr, layout, wave):
    rows, window = _rows(csr), max(layout.window, wave)
    parts, split_rows = _parts(rows, wave * layout.depth)
    slices = [(wave, [part]) for part in parts]
    whole = [member for member in enumerate(rows) if len(member[1]) <= wave * layout.depth]
    whole.sort(key=lambda member: (member[0] // window, -len(member[1])))

    def kind_of(member):
        return member[0] // window, 1 << ((max(len(member[1]), 1) - 1) // layout.depth).bit_length()

    for (_, lanes), run in itertools.groupby(whole, kind_of):
        slices += [(lanes, members) for members in _batches(list(run), wave // lanes)]

    arrays = {name: [] for name in ("slices", "shapes", "near_patterns", "far_patterns", "order")}
    places = {}
    for lanes, members in slices:
        steps = -(-len(members[0][1]) // lanes)
        written = _padded([n for row, _ in members for n in _padded([row], lanes)], wave)
        order = []
        for at in range(0, steps * lanes, lanes):
            slots = (_padded(entries[at : at + lanes], lanes) for _, entries in members)
            order += _padded(list(itertools.chain(*slots)), wave)
        (base_row, written), (base_column, columns) = (
            _rebased(written),
            _rebased(_columns(csr, order)),
        )
        is_far = max(pattern := (*written, *columns)) >= NEAR_LIMIT
        pool = arrays["far_patterns" if is_far else "near_patterns"]
        if pattern not in places:
            places[pattern] = len(pool) // wave
            pool += pattern
        arrays["slices"] += len(arrays["order"]) // wave, places[pattern], base_row, base_column
        shape = steps | (lanes.bit_length() - 1) << sell.LANES_SHIFT
        arrays["shapes"].append(shape | is_far * sell.FAR_BIT)
        arrays["order"] += order
    return arrays | {"split_rows": split_rows}


def map_arrays(csr, tiling, cut, wave):
    shift, keyed = max(csr.shape[1].bit_length() - COLUMN_BITS, 0), []
    for row, entries in enumerate(_rows(csr)):
        count = -(-len(entries) // (tiling.chunk * cut.steps))
        for share in _shares(entries, count, tiling.chunk):
            column = csr.columns[share.start] >> shift if count > segments.FEW_SEGMENTS else 0
            keyed.append(((row // cut.window, -len(share) // tiling.chunk, column), row, share))
    placed = [(row, share) for _, row, share in sorted(keyed, key=lambda each: each[0])]
    placed += [(ABSENT, range(0))] * (-len(placed) % tiling.groups_per_block)
    arrays = _laid_out(csr, placed, tiling, wave)
    del arrays["order"]
    return arrays | {"segment_positions": [share.start for _, share in placed]}


def reduction_arrays(csr, tiling, cut, wave, skips_empty):
    groups, in_slice, chunk, keyed = tiling.groups_per_block, wave // tiling.lanes, tiling.chunk, []
    for row, entries in enumerate(_rows(csr)):
        chunks, parts = -(-len(entries) // chunk), 1
        span = min(1 << (max(chunks - 1, 0) // cut.steps).bit_length(), groups)
        if chunks > groups * cut.patience:
            parts = math.ceil(min(chunks / groups / cut.steps, 2 * math.sqrt(chunks / groups)))
        window = -1 if parts > 1 or span * tiling.lanes > SHUFFLE_REACH else row // cut.window
        if entries or not skips_empty:
            keyed.append((window, -parts * span, -chunks // (parts * span), row, entries, span))

    placed, spans, split_rows = [], [], []
    for _, window in itertools.groupby(sorted(keyed), lambda each: each[0]):
        placed += [(ABSENT, [])] * (-len(placed) % in_slice)
        spans += [0] * (len(placed) - len(spans))
        for _, count, _, row, entries, span in window:
            parts = -count // span
            split_rows += [len(placed) // groups, parts] * (parts if parts > 1 else 0)
            for share in _shares(entries, parts, chunk):
                chunks = _batches(share, chunk)
                placed += [(row, list(itertools.chain(*chunks[at::span]))) for at in range(span)]
                spans += [span.bit_length() - 1] * span
    placed += [(ABSENT, [])] * (-len(placed) % groups)
    spans = np.array(spans + [0] * (len(placed) - len(spans)), int)
    fields = spans << segments.OWN_SPAN
    for field, count in (
        (segments.LARGEST_IN_SLICE, in_slice),
        (segments.LARGEST_IN_BLOCK, groups),
    ):
        fields |= np.repeat(spans.reshape(-1, count).max(axis=1) << field, count)
    return _laid_out(csr, placed, tiling, wave) | {
        "segment_spans": fields,
        "split_rows": split_rows,
    }


def _laid_out(csr, placed, tiling, wave):
    chunk, firsts, later, starts = tiling.chunk, [], [], [0]
    for members in _batches(placed, wave // tiling.lanes):
        steps = range(0, max(1, *(len(entries) for _, entries in members)), chunk)
        for at in steps:
            for _, entries in members:
                (later if at else firsts).extend(_padded(entries[at : at + chunk], chunk))
        starts.append(starts[-1] + len(steps) - 1)
    return {
        "order": firsts + later,
        "slot_columns": _columns(csr, firsts + later),
        "slice_starts": starts,
        "segment_rows": [row for row, _ in placed],
    }


def window_arrays(csr, layout):
    height, capacity, _, is_packed = layout
    rows, tiles_of_windows, columns, masks, order = _rows(csr), [], [], [], []
    for window in _batches(rows, height):
        places = [{csr.columns[at]: at for at in row} for row in window]
        places += [{}] * (height - len(window))
        listed = sorted(set().union(*places))
        tiles_of_windows.append(_batches(listed, windows.TILE) or [[]])
        for tile in tiles_of_windows[-1]:
            columns += [*tile, *[max(tile, default=0)] * (windows.TILE - len(tile))]
            for row in places:
                masks.append(sum(1 << bit for bit, column in enumerate(tile) if column in row))
                order += _padded([row.get(column, ABSENT) for column in tile], windows.TILE)
    parts, split_rows = _parts(tiles_of_windows, capacity)
    line_starts = []
    if is_packed:
        pairs = np.reshape(order, (len(masks), -1, 2))
        is_stored = (pairs != ABSENT).any(2)
        order, line_starts = pairs[is_stored].ravel(), [0, *is_stored.sum(1).cumsum()]
        order = [*order, *[0] * windows.VECTOR]
    return {
        "line_starts": line_starts,
        "tile_starts": [0, *itertools.accumulate(map(len, tiles_of_windows))],
        "tile_columns": columns,
        "tile_masks": np.uint32(masks).view(np.int32),
        "part_rows": [window for window, _ in parts],
        "split_rows": split_rows,
        "order": order,
    }


def _rows(csr):
    return list(itertools.starmap(range, itertools.pairwise(csr.offsets.tolist())))


def _parts(rows, capacity):
    parts, split_rows = [], []
    for row, entries in enumerate(rows):
        if len(own := _batches(entries, capacity)) > 1:
            split_rows += [len(parts), len(own)] * len(own)
            parts += [(row, part) for part in own]
    return parts, split_rows


def _shares(entries, count, chunk):
    chunks = -(-len(entries) // chunk)
    bounds = [-(-rank * chunks // count) * chunk for rank in range(count + 1)] if count else []
    return [entries[begin:end] for begin, end in itertools.pairwise(bounds)]


def _batches(items, size):
    return [items[at : at + size] for at in range(0, len(items), size)]


def _padded(items, size):
    return [*items, *[ABSENT] * (size - len(items))]


def _columns(csr, order):
    return np.append(csr.columns, ABSENT)[np.array(order, int)].tolist()


def _rebased(numbers):
    base = min((number for number in numbers if number != ABSENT), default=0)
    return base, [number if number == ABSENT else number - base for number in numbers]
