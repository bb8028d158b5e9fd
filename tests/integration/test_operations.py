"""The machine code of every operation and mapping, on the emulator."""

import numpy as np
import pytest

from sparsewave.bundle.chips import Target
from tests.support.operation_cases import CASES, elementwise_trial
from tests.support.trials import Case

ACROSS_LANES = [case for case in CASES if "wave" in str(case) or "block" in str(case)]


@pytest.mark.parametrize("chip", ["gfx1101", "gfx942"])
@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_numpy(case, chip):
    case.check(Target.of(chip))


@pytest.mark.parametrize("case", [case for case in ACROSS_LANES if case.element == "f32"], ids=str)
def test_matches_numpy_in_wave64_on_a_wave32_chip(case):
    case.check(Target.of("gfx1101", wave_size=64))


def test_a_prefix_sum_over_more_tiles_than_a_block_has_threads():
    """Only then does one block scan twice, and reuse its workgroup memory."""
    lengths = np.zeros(256 * 258, int)
    lengths[::1000] = 2

    def trials(inputs):
        yield elementwise_trial(inputs, np.add, inputs.sparse(lengths.tolist(), columns=3))

    Case("csr_elementwise", trials, attributes={"kind": "add"}).check(Target.of("gfx942"))
