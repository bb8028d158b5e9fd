import pytest

from sparsewave.runtime.devices import open_device


@pytest.fixture
def shuffle(device, monkeypatch):
    """Gives a function that has the emulator run blocks and waves in another order from then on."""

    def reorder(seed):
        monkeypatch.setattr(open_device(device), "seed", seed, raising=False)
        monkeypatch.setattr(open_device(device), "cohorts", 1 + seed % 3, raising=False)

    return reorder
