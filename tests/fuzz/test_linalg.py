"""Generated linalg programs become kernels that give NumPy's results."""

import pytest

from tests.support.linalg_runs import check_generated
from tests.support.scale import SCALE

CHIPS = ("gfx1101", "gfx942")


@pytest.mark.parametrize("batch", range(2 * SCALE))
def test_generated_programs_equal_numpy(batch):
    check_generated(batch, "emulator", CHIPS[batch % 2])
