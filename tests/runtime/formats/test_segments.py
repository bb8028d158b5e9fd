"""The segment format keeps the promises on which its kernels rely."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sparsewave.bundle.chips import Target
from sparsewave.bundle.formats.segments import SPAN_MASK
from sparsewave.bundle.formats.tiling import ABSENT, Tiling
from sparsewave.runtime.formats.segment_schedules import choose
from sparsewave.runtime.formats.segments import Cut, pack_for_map, pack_for_reduction
from sparsewave.runtime.formats.structure import Structure
from tests.support.spmv_cases import banded
from tests.support.workloads import packing_of, plan_of, workload_of

TARGET = Target.of("gfx942")
LENGTHS = st.lists(st.integers(0, 9) | st.integers(0, 3000), max_size=40)
TILINGS = st.builds(
    Tiling,
    lanes=st.sampled_from([1, 2, 8, 32]),
    vector=st.just(4),
    vectors=st.just(1),
    chunk=st.sampled_from([2, 4]),
    block_size=st.sampled_from([64, 256]),
)
CUTS = st.builds(Cut, steps=st.sampled_from([1, 4]), patience=st.just(8), window=st.integers(1, 20))
any_layout = given(LENGTHS, TILINGS, CUTS, st.sampled_from([32, 64]))


def walked(csr, segments, tiling, wave_size):
    """Each segment's CSR positions, found as a kernel finds them. Checks that all are there."""
    rows, starts = segments.arrays["segment_rows"], segments.arrays["slice_starts"]
    groups, slices = wave_size // tiling.lanes, len(starts) - 1
    assert len(rows) == slices * groups
    assert len(rows) % tiling.groups_per_block == 0
    columns = segments.arrays["slot_columns"]
    if (order := segments.value_order) is None:  # A map's kernel finds values as CSR holds them.
        order = columns
    np.testing.assert_array_equal(columns, np.append(csr.columns, ABSENT)[order])
    lines, positions = order.reshape(-1, groups, tiling.chunk), []
    for number, row in enumerate(rows):
        slice_, group = divmod(number, groups)
        slots = lines[[slice_, *range(slices + starts[slice_], slices + starts[slice_ + 1])], group]
        own = slots.ravel()[: np.count_nonzero(slots >= 0)]
        assert not own.size or csr.offsets[row] <= own[0] <= own[-1] < csr.offsets[row + 1]
        positions.append(own)
    assert sorted(position for own in positions for position in own) == list(range(csr.nnz))
    return positions


@any_layout
@settings(max_examples=25, deadline=None)
def test_a_map_s_segments_know_their_positions(lengths, tiling, cut, wave_size):
    csr = banded(lengths)
    csr = replace(csr, columns=np.arange(csr.nnz, dtype=np.int32))  # A column tells its position.
    segments = pack_for_map(csr, tiling, cut, wave_size)
    firsts = segments.arrays["segment_positions"]
    for own, first in zip(walked(csr, segments, tiling, wave_size), firsts, strict=True):
        assert len(own) <= cut.steps * tiling.chunk
        assert own.tolist() == list(range(first, first + len(own)))


@any_layout
@settings(max_examples=40, deadline=None)
def test_each_row_has_one_aligned_span_or_whole_blocks(lengths, tiling, cut, wave_size):
    csr = banded(lengths)
    segments = pack_for_reduction(csr, tiling, cut, wave_size)
    walked(csr, segments, tiling, wave_size)
    parts = segments.arrays["split_rows"].reshape(-1, 2)
    for row in range(len(lengths)):
        numbers = np.flatnonzero(segments.arrays["segment_rows"] == row)
        (size,) = {1 << (int(n) & SPAN_MASK) for n in segments.arrays["segment_spans"][numbers]}
        assert numbers[0] % size == 0
        assert (np.diff(numbers) == 1).all()
        block, spans = numbers[0] // tiling.groups_per_block, len(numbers) / size
        if block < len(parts):
            assert size == tiling.groups_per_block
            assert parts[block : block + int(spans)].tolist() == [[block, spans]] * int(spans)
        else:
            assert spans == 1


def test_a_span_s_groups_sweep_their_row_together():
    csr, tiling = banded([30]), Tiling(8, 4, 1, 4, 64)
    segments = pack_for_reduction(csr, tiling, Cut(4, 8, 1), 64)
    first, second, *_ = (own.tolist() for own in walked(csr, segments, tiling, 64))
    assert (first[:8], second[:8]) == ([0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15])


def test_the_segments_of_long_rows_go_by_column():
    segments = pack_for_map(banded([40] * 4), Tiling(8, 4, 1, 4, 64), Cut(2, 8, 99), 64)
    columns = segments.arrays["segment_positions"][:20] % 40
    assert columns.tolist() == np.repeat([0, 8, 16, 24, 32], 4).tolist()


@pytest.mark.parametrize(
    "lengths, width, shape",
    [
        ([0] * 4_000_000, 128, (8, 4, 2)),
        ([50] * 200_000, 32, (4, 2, 4)),
        ([2500] * 4000, 32, (8, 1, 4)),
    ],
    ids=["empty rows are work too", "short rows", "long rows want whole cache lines"],
)
def test_the_shape_of_a_large_product_follows_its_rows(lengths, width, shape):
    csr = banded(lengths)
    tiling = choose(workload_of("spmm", csr, width), Structure(csr, TARGET))[0].tiling
    assert (tiling.lanes, tiling.vectors, tiling.chunk) == shape


def test_a_row_that_holds_nearly_all_is_shared_by_many_blocks():
    plan = plan_of("spmm", banded([1, 400_000, 2]), TARGET, 32)
    assert len(packing_of(plan).arrays["split_rows"]) // 2 > 50
    assert np.diff(packing_of(plan).arrays["slice_starts"]).max() < 50


def test_segments_grow_with_the_work():
    few, many = (plan_of("spmm", banded([256] * rows), TARGET, 512) for rows in (8, 4000))
    assert np.count_nonzero(packing_of(few).arrays["segment_rows"] == 0) == 16
    assert np.count_nonzero(packing_of(many).arrays["segment_rows"] == 0) <= 2


def test_attention_keeps_nothing_for_each_entry_and_head():
    csr = banded([3, 20_000, 40] * 4)
    one, eight = (plan_of("attention", csr, TARGET, 64, heads=heads) for heads in (1, 8))
    sizes = [sum(map(np.size, packing_of(plan).arrays.values())) for plan in (one, eight)]
    assert sizes[1] <= sizes[0]
    assert sum(scratch.shape[0] for scratch in eight.workspace.values()) < csr.nnz * 8 / 4


def test_a_dense_row_too_long_to_address_is_refused():
    with pytest.raises(ValueError, match="a dense row holds at most"):
        plan_of("attention", banded([1]), TARGET, 2**15, heads=2**16)
