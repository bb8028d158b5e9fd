"""Linalg programs on sparse matrices launch kernels, and print their right values."""

import pytest

from tests.support.linalg_runs import PROGRAMS, check_file


@pytest.mark.parametrize("chip", ["gfx1101", "gfx942"])
@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)
def test_a_program_prints_what_it_promises(path, chip):
    check_file(path, "emulator", chip)
