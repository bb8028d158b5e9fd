import zlib

import numpy as np
import pytest

from sparsewave.runtime.devices import open_device
from sparsewave.runtime.devices.emulator import EmulatorDevice
from sparsewave.runtime.execution import setup


@pytest.fixture
def random(request, device, monkeypatch):
    """Gives each case a generator of its own, which also sets the emulator's order of waves.

    Half of the cases get the scan and the sort of large matrices.
    """
    generator = np.random.default_rng(zlib.crc32(request.node.name.encode()))
    seed, cohorts = generator.integers(2**16), generator.choice([1, 2, 5])
    if isinstance(opened := open_device(device), EmulatorDevice):
        monkeypatch.setattr(opened, "seed", int(seed))
        monkeypatch.setattr(opened, "cohorts", int(cohorts))
    if seed % 2:
        monkeypatch.setattr(setup, "_FEW_COUNTS", 1)
        monkeypatch.setattr(setup, "_FEW_KEYS", 1)
    return generator
