from functools import partial

import numpy as np
import pytest

from sparsewave import sparse
from sparsewave.runtime import reference
from sparsewave.runtime.devices import open_device
from sparsewave.runtime.memo import Memo
from sparsewave.runtime.planning.plan import Types
from sparsewave.runtime.unplanned import products, queues, schedule
from sparsewave.sparse.compilation import default_source
from tests.support.product_cases import MIXED, assert_right
from tests.support.spmv_cases import matrix_with
from tests.support.unplanned_cases import (
    FAULTS,
    SOUND,
    CheckCases,
    UnplannedCases,
    borrowed,
    check,
    on,
)

DEVICE = "emulator:gfx1101"
CSR = matrix_with(*MIXED, "float32")


@pytest.mark.parametrize("device", [DEVICE])
class TestUnplanned(UnplannedCases):
    pass


@pytest.mark.parametrize("device", [DEVICE, "emulator:gfx942"])
class TestCheck(CheckCases):
    pass


@pytest.mark.parametrize(
    "rows, entries, longest, level",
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
def test_rows_get_teams_unless_the_longest_would_hold_all_up(rows, entries, longest, level):
    teams = schedule.Teams(schedule.tiling_for(4, 32, True), 32).of(rows, entries, longest)
    assert teams == (None if level is None else (level, -(-rows * 2**level // 32)))


@pytest.mark.parametrize("width, longest", [(1, 2), (1, 40), (1, 600), (8, 200), (128, 20)])
def test_teams_of_any_size_on_waves_of_64(width, longest):
    csr = matrix_with([0, longest, 1, longest - 1, 2], 700, "float32")
    assert schedule.Teams(schedule.tiling_for(4, width, True), width).of(5, csr.nnz, longest)
    check(borrowed(csr, "emulator:gfx942"), csr, width, "emulator:gfx942")


def test_long_stretches_on_waves_of_64(monkeypatch):
    monkeypatch.setattr(schedule, "_BUSY_THREADS", 1)
    csr = matrix_with([0, 3, 70] * 20 + [4500, 0, 1], 5000, "float32")
    check(borrowed(csr, "emulator:gfx942"), csr, 32, "emulator:gfx942")


@pytest.mark.parametrize("fault", ["the last of many columns", "a step back between blocks"])
def test_a_block_checks_several_tiles(monkeypatch, fault):
    monkeypatch.setattr(schedule, "_MOST_CHECK_BLOCKS", 1)
    *lists, shape = FAULTS[fault].values()
    with pytest.raises(ValueError, match=r"\[(4999|409\d)\]"):
        sparse.upload_csr(*on(DEVICE, *map(np.array, lists, "iif")), shape, plan=False)


def test_late_verdicts_are_waited_for_even_after_an_interruption(monkeypatch):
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
    check(borrowed(CSR, DEVICE), CSR, 8, DEVICE)
    b, c, *arrays = on(DEVICE, np.ones((4, 8), "f"), np.ones((3, 8), "f"), *sound("iif"))
    device = open_device(DEVICE)
    with monkeypatch.context() as patch:
        patch.setattr(device, "allocate", None)
        patch.setattr(device, "read", None)
        patch.setattr(device, "synchronize", None)  # The emulator's verdicts are there at once.
        sparse.spmm(sparse.upload_csr(*arrays, (3, 4), plan=False, stream=0), b, out=c, stream=0)
    assert c.to_numpy()[:, 0].tolist() == [3, 0, 3]


def test_the_workspace_grows_to_about_what_a_product_needs(monkeypatch):
    monkeypatch.setattr(products, "_LEAST_ELEMENTS", 1)
    monkeypatch.setattr(queues, "_queues", Memo())
    monkeypatch.setattr(schedule.Teams, "of", lambda *_: None)
    for length in (10, 700):
        csr = matrix_with([3, length], 800, "float32")
        check(borrowed(csr, DEVICE), csr, 33, DEVICE)
    held = queues.queue_of(open_device(DEVICE), 0).workspace
    _, tickets = schedule.Cuts(schedule.tiling_for(4, 33, True), 33).of(csr.nnz + 2)
    assert 12 * tickets <= held._tickets.nbytes + held._partials.nbytes <= 15 * tickets


@pytest.mark.parametrize("device", [DEVICE, "emulator:gfx942"])
@pytest.mark.parametrize("make", schedule.REQUESTS)
def test_the_kernels_are_in_the_catalog_and_do_not_spill(device, make):
    device = open_device(device)
    request = make(Types.of(CSR), schedule.tiling_for(4, 32, True), device.target)
    assert request in schedule.catalog(device.target)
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
        ("iif", {"plan": True}, "pass plan=False"),
    ],
)
def test_arrays_that_it_cannot_use(types, options, message):
    with pytest.raises(ValueError, match=message):
        sparse.upload_csr(*on(DEVICE, *sound(types)), (3, 4), **{"plan": False} | options)


def test_what_needs_a_plan():
    with pytest.raises(ValueError, match="takes arrays that are on a device"):
        sparse.upload_csr(*sound("iif"), (3, 4), plan=False)
    A, square = sparse.upload_csr(*on(DEVICE, *sound("iif")), (3, 4), plan=False), np.ones((4, 4))
    for use in (lambda: A.T, A.to_scipy, lambda: sparse.sddmm(A, square[:3], square)):
        with pytest.raises(ValueError, match="can only be multiplied"):
            use()
    with pytest.raises(ValueError, match="takes no mapping, block_size or tune"):
        sparse.spmv(A, [1, 2, 3, 4], tune=True)


def test_the_output_may_not_be_the_values():
    arrays = on(DEVICE, *sound("iif"))
    with pytest.raises(ValueError, match="out overlaps the matrix's values"):
        sparse.spmv(sparse.upload_csr(*arrays, (3, 4), plan=False), [1, 2, 3, 4], out=arrays[2])


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"B": np.ones((5, 8), "f")}, "B has shape"),
        ({"B": np.ones(4, "f")}, "B must have 2 dimensions"),
        ({"B": np.ones((4, 8), "d")}, "B has type float64"),
        ({"out": np.ones((3, 4), "f")}, "out has shape"),
        ({"out": np.ones((3, 8), "d")}, "out has type float64"),
        ({"alpha": "1"}, "alpha must be a real number"),
        ({"mapping": "thread-per-output"}, "takes no mapping"),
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
    A, host = borrowed(csr, DEVICE), np.arange(16, dtype="f").reshape(4, 4)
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
