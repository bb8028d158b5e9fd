import numpy as np
import pytest

from sparsewave.bundle.errors import InputError
from sparsewave.runtime.emulator import EmulationError, Memory
from sparsewave.runtime.emulator.memory.storage import AccessKind


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_fresh_memory_is_nan_in_every_type(dtype):
    memory = Memory()
    with np.errstate(invalid="ignore"):
        assert np.isnan(np.frombuffer(memory.read(memory.allocate(64), 64), dtype)).all()


def test_a_huge_buffer_is_poisoned_as_it_is_touched():
    memory, size = Memory(), 1 << 35
    start = memory.allocate(size)
    memory.write(start + size - 4, np.float32([1.5]))
    ((storage, offsets, _),) = memory.resolve(
        start + np.array([1 << 33, size - 4]), 4, AccessKind.READ
    )
    np.testing.assert_array_equal(storage.load(offsets, 4).view(np.float32), [np.nan, 1.5])


def test_a_mapped_buffer_is_shared_and_keeps_its_alignment():
    memory, host = Memory(), np.zeros(9, np.uint8)
    address = memory.map(host[1:])
    memory.write(address + 2, b"\7")
    assert host[3] == 7
    assert address % 16 == host[1:].ctypes.data % 16


def test_one_instruction_may_reach_several_buffers():
    memory = Memory()
    first, second = memory.allocate(8), memory.allocate(8)
    pieces = memory.resolve(np.array([second + 4, first, second]), 4, AccessKind.WRITE)
    assert [(p.offsets.tolist(), p.chosen.tolist()) for p in pieces] == [
        ([0], [1]),
        ([4, 0], [0, 2]),
    ]


def test_misuse_is_refused():
    memory = Memory()
    address = memory.allocate(8)
    with pytest.raises(EmulationError, match="outside every buffer"):
        memory.read(address, 9)
    with pytest.raises(EmulationError, match="read-only"):
        memory.write(memory.map(b"fixed"), b"x")
    with pytest.raises(InputError, match="contiguous"):
        memory.map(np.zeros(8)[::2])
    with pytest.raises(EmulationError, match="out of memory"):
        memory.allocate(1 << 62)
    memory.free(address)
    memory.allocate(8)
    with pytest.raises(EmulationError, match="outside every buffer"):
        memory.read(address, 1)
    with pytest.raises(EmulationError, match="cannot free"):
        memory.free(address)
