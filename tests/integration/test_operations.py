"""The machine code of every operation and mapping, on the emulator."""

import pytest

from sparsewave.bundle.chips import Target
from tests.support.operation_cases import CASES

ACROSS_LANES = [case for case in CASES if "wave" in str(case) or "block" in str(case)]


@pytest.mark.parametrize("chip", ["gfx1101", "gfx942"])
@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_numpy(case, chip):
    case.check(Target.of(chip))


@pytest.mark.parametrize("case", [case for case in ACROSS_LANES if case.element == "f32"], ids=str)
def test_matches_numpy_in_wave64_on_a_wave32_chip(case):
    case.check(Target.of("gfx1101", wave_size=64))
