from functools import partial

import numpy as np
import pytest

from sparsewave import sparse
from sparsewave.runtime.devices import open_device
from sparsewave.runtime.execution import queues, validation, workspaces
from sparsewave.runtime.formats import csr_schedules
from sparsewave.runtime.formats.structure import Outline
from sparsewave.runtime.memo import Memo
from sparsewave.runtime.operations import catalog
from sparsewave.sparse.compilation import default_source
from sparsewave.tools.running import reference
from tests.support.clocked import ClockedEmulator
from tests.support.launch_cache_cases import cache, forbid_checks
from tests.support.product_cases import MIXED, assert_right
from tests.support.spmv_cases import assert_product, matrix_with, vector
from tests.support.view_cases import (
    FAULTS,
    SOUND,
    check,
    force_traversal,
    on,
    view_of,
)
from tests.support.workloads import workload_of

DEVICE = "emulator:gfx1101"
CSR = matrix_with(*MIXED, "float32")


def kernels_for(width, device=DEVICE):
    return csr_schedules.kernels_for(workload_of("spmm", CSR, width), open_device(device).target)


@pytest.mark.parametrize(
    "rows, entries, longest, log_span",
    [
        (10**6, 27 * 10**6, 32, 0),
        (4096, 1_700_000, 512, 3),
        (500, 50_000, 512, 5),
        (10**6, 16 * 10**6, 2**16, None),
        (10, 10**7, 2**20, None),
        (6 * 10**8, 10**9, 2, None),
    ],
    ids=[
        "many even rows",
        "long even rows",
        "a small matrix",
        "skewed rows",
        "too few",
        "too many",
    ],
)
def test_rows_stay_whole_unless_the_longest_would_hold_all_up(rows, entries, longest, log_span):
    plan = kernels_for(32).plan(Outline((rows, rows), entries, longest, open_device(DEVICE).target))
    if log_span is None:
        assert plan.schedule == "merge-path"
    else:
        blocks = -(-rows * 2**log_span // 32)
        assert plan.steps[0].scalars == {"log_span": log_span, "row_blocks": blocks}


@pytest.mark.parametrize("width, longest", [(1, 2), (1, 40), (1, 600), (8, 200), (128, 20)])
def test_spans_of_any_size_on_waves_of_64(width, longest):
    csr = matrix_with([0, longest, 1, longest - 1, 2], 700, "float32")
    A = view_of(csr, "emulator:gfx942")
    check(A, csr, width, "emulator:gfx942")
    assert "schedule rowwise" in A.explain()


def test_long_stretches_on_waves_of_64(monkeypatch):
    force_traversal(monkeypatch, "merge-path")
    monkeypatch.setattr(csr_schedules, "_BUSY_THREADS", 1)
    csr = matrix_with([0, 3, 70] * 20 + [4500, 0, 1], 5000, "float32")
    check(view_of(csr, "emulator:gfx942"), csr, 32, "emulator:gfx942")


@pytest.mark.parametrize("fault", ["the last of many columns", "a step back between blocks"])
def test_a_block_checks_several_tiles(monkeypatch, fault):
    monkeypatch.setattr(validation, "_MOST_BLOCKS", 1)
    *lists, shape = FAULTS[fault].values()
    with pytest.raises(ValueError, match=r"\[(4999|409\d)\]"):
        sparse.upload_csr(*on(DEVICE, *map(np.array, lists, "iif")), shape, plan=False)


def test_late_statuses_are_waited_for_even_after_an_interruption(monkeypatch):
    """The device here is always one launch behind, until the host waits."""
    device, waiting = open_device(DEVICE), []
    prepare, stream = device.prepare, device.create_stream()

    def wait(_=None):
        while waiting:
            enqueue, buffer, arguments = waiting.pop()
            current, buffer.raw = buffer.raw, arguments
            enqueue(stream)
            buffer.raw = current

    def later(launch):
        buffer = launch.arguments.data
        return lambda _: wait() or waiting.append((prepare(launch), buffer, buffer.raw))

    def interrupt(_):
        raise KeyboardInterrupt

    upload = partial(sparse.upload_csr, *on(DEVICE, *sound("iif")), plan=False, stream=stream)
    monkeypatch.setattr(device, "prepare", later)
    monkeypatch.setattr(device, "synchronize", interrupt)
    with pytest.raises(KeyboardInterrupt):
        upload((3, 4))
    monkeypatch.setattr(device, "synchronize", wait)
    with pytest.raises(ValueError, match="column_indices"):
        upload((3, 3))
    assert upload((3, 4)).nnz == 3


def test_a_new_structure_allocates_and_reads_nothing(monkeypatch):
    check(view_of(CSR, DEVICE), CSR, 8, DEVICE)
    b, c, *arrays = on(DEVICE, np.ones((4, 8), "f"), np.ones((3, 8), "f"), *sound("iif"))
    device = open_device(DEVICE)
    with monkeypatch.context() as patch:
        patch.setattr(device, "allocate", None)
        patch.setattr(device, "read", None)
        patch.setattr(device, "synchronize", None)  # The emulator's statuses are there at once.
        sparse.spmm(sparse.upload_csr(*arrays, (3, 4), plan=False, stream=0), b, out=c, stream=0)
    assert c.to_numpy()[:, 0].tolist() == [3, 0, 3]


def test_the_workspace_grows_to_about_what_a_product_needs(monkeypatch):
    monkeypatch.setattr(workspaces, "_LEAST_BYTES", 1)
    monkeypatch.setattr(workspaces, "_buffers", {})
    monkeypatch.setattr(queues, "_queues", Memo())
    force_traversal(monkeypatch, "merge-path")
    for length in (10, 700):
        csr = matrix_with([3, length], 800, "float32")
        check(view_of(csr, DEVICE), csr, 33, DEVICE)
    held = sum(buffer.nbytes for buffers in workspaces._buffers.values() for buffer in buffers)
    [step] = kernels_for(33).merge_path(csr.nnz + 2).steps
    counters = ((csr.nnz + 2) // step.scalars["tile_steps"] + 1) * 2 * 32  # Two panels of 32 lanes.
    assert 12 * counters <= held <= 2 * 15 * counters  # Sizes are rounded up to powers of two.


@pytest.mark.parametrize("device", [DEVICE, "emulator:gfx942"])
@pytest.mark.parametrize("name", ["rowwise", "merge_path"])
def test_the_kernels_are_in_the_catalog_and_do_not_spill(device, name):
    [request] = (each for each in kernels_for(32, device).requests() if each.name == name)
    assert request in catalog.defaults(request.target)
    kernels = default_source().program(request).kernels
    assert [kernel.resources.scratch_bytes for kernel in kernels] == [0]


def sound(types):
    return list(map(np.array, SOUND.values(), types))


class Foreign:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize("lend", [Foreign, lambda array: array])
def test_it_keeps_the_arrays_alive(lend):
    arrays = on(DEVICE, *sound("iif"))
    A = sparse.upload_csr(*map(lend, arrays), (3, 4), plan=False)
    for array in arrays:
        array.close()
    assert (A @ np.ones(4, "f")).tolist() == [3, 0, 3]
    assert "no plan" in A.explain()


def test_another_library_s_integer_values_are_refused():
    with pytest.raises(ValueError, match="values must hold one of"):
        sparse.upload_csr(*map(Foreign, on(DEVICE, *sound("iii"))), (3, 4), plan=False)


@pytest.mark.parametrize(
    "types, options, message",
    [
        ("fif", {}, "must both hold integers.*not float32 and int32"),
        ("qif", {}, "not int64 and int32"),
        ("iii", {"dtype": "float32"}, "values has type int32"),
        ("iif", {"dtype": "float64"}, "is not converted"),
        ("iif", {"device": "emulator:gfx942"}, "row_offsets is on emulator:gfx1101"),
    ],
)
def test_arrays_that_it_cannot_use(types, options, message):
    with pytest.raises(ValueError, match=message):
        sparse.upload_csr(*on(DEVICE, *sound(types)), (3, 4), **{"plan": False} | options)


def test_what_needs_a_plan():
    with pytest.raises(ValueError, match="takes arrays that are on a device"):
        sparse.upload_csr(*sound("iif"), (3, 4), plan=False)
    A = sparse.upload_csr(*on(DEVICE, *sound("iif")), (3, 4), plan=False)
    for options in ({"mapping": "tiles"}, {"mapping": "slices"}, {"block_size": 64}):
        with pytest.raises(ValueError, match="plan=False .* takes only the mappings thread-per"):
            sparse.spmv(A, [1, 2, 3, 4], **options)
    arrays = on(ClockedEmulator(), *sound("iif"))
    with pytest.raises(ValueError, match="plan=False has no schedules to tune"):
        sparse.spmv(sparse.upload_csr(*arrays, (3, 4), plan=False), [1, 2, 3, 4], tune=True)


def test_the_output_may_not_be_the_values():
    arrays, (x, y) = on(DEVICE, *sound("iif")), on(DEVICE, np.ones(4, "f"), np.ones(3, "f"))
    A = sparse.upload_csr(*arrays, (3, 4), plan=False)
    cache(sparse.spmv, A, x, out=y)
    with pytest.raises(ValueError, match="out overlaps the matrix's arrays"):
        sparse.spmv(A, x, out=arrays[2])


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"B": np.ones((5, 8), "f")}, "B has shape"),
        ({"B": np.ones(4, "f")}, "B must have 2 dimensions"),
        ({"B": np.ones((4, 8), "d")}, "B has type float64"),
        ({"out": np.ones((3, 4), "f")}, "out has shape"),
        ({"out": np.ones((3, 8), "d")}, "out has type float64"),
        ({"alpha": "1"}, "alpha must be a real number"),
        ({"block_size": 64}, "needs a mapping by name"),
    ],
)
def test_bad_dense_operands_on_the_device(changes, message):
    A = sparse.upload_csr(*on(DEVICE, *sound("iif")), (3, 4), plan=False)
    given = {"B": np.ones((4, 8), "f"), "out": np.ones((3, 8), "f")} | changes
    given["B"], given["out"] = on(DEVICE, given["B"], given["out"])
    with pytest.raises(ValueError, match=message):
        sparse.spmm(A, **given)


def test_dense_operands_may_overlap_or_be_strided_but_not_closed():
    csr = matrix_with([2, 0, 3, 1], 4, "float32")
    A, host = view_of(csr, DEVICE), np.arange(16, dtype="f").reshape(4, 4)
    B, out = on(DEVICE, host, host)
    assert_right(sparse.spmm(A, B.transposed(), out=out), reference.product(csr, host.T))
    assert_right(sparse.spmm(A, B, out=out.transposed()), reference.product(csr, host))
    assert_right(sparse.spmm(A, B, out=B), reference.product(csr, host))
    B.close()
    with pytest.raises(ValueError, match="B is closed"):
        sparse.spmm(A, B, out=out)


def test_a_check_that_did_not_run_is_not_taken_for_sound(monkeypatch):
    monkeypatch.setattr(queues, "_queues", Memo())
    monkeypatch.setattr(open_device(DEVICE), "prepare", lambda _: lambda _: None)
    with pytest.raises(sparse.SparseWaveError, match="did not run the check"):
        sparse.upload_csr(*on(DEVICE, *sound("iif")), (3, 4), plan=False)


def test_views_that_are_alike_share_launches_and_keep_their_own_arrays(monkeypatch):
    first, second = (matrix_with(*MIXED, "float32", seed) for seed in (1, 2))
    (x,) = on(DEVICE, vector(MIXED[1], "float32"))
    A, B = view_of(first, DEVICE), view_of(second, DEVICE)
    cache(sparse.spmv, A, x)
    forbid_checks(monkeypatch)
    for view, csr in ((B, second), (A, first)):
        assert_product(view @ x, csr, x.to_numpy())
