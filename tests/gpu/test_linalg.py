"""Linalg programs, written and generated, on this machine's GPU."""

import pytest

from sparsewave.runtime.devices import open_device
from tests.support.scale import SCALE

try:
    from tests.support.linalg_runs import PROGRAMS, check_file, check_generated
except ModuleNotFoundError as missing:
    if missing.name != "mlir":
        raise
    pytest.skip("linalg programs need MLIR", allow_module_level=True)


@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)
def test_a_program_prints_what_it_promises(path, gpu):
    check_file(path, gpu, open_device(gpu).target.chip.name)


@pytest.mark.parametrize("batch", range(2 * SCALE))
def test_generated_programs_equal_numpy(batch, gpu):
    check_generated(batch, gpu, open_device(gpu).target.chip.name)
