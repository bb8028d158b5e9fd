"""Random functions mean what a plain loop gives, under every traversal that supports them."""

import numpy as np
import pytest

from sparsewave.compiler.codegen.traversals import traversals
from tests.fuzz.functions import RandomFunction
from tests.fuzz.traversals import check_every_traversal
from tests.support.scale import SCALE

CHIPS = ("gfx1101", "gfx942")


@pytest.mark.parametrize("chip", CHIPS)
def test_a_scalar_sum_and_a_map_reach_every_traversal(chip):
    """Row windows take only 16-bit products, which the differential fuzzer draws."""
    reached = (check_every_traversal(RandomFunction(seed), f"emulator:{chip}") for seed in (0, 24))
    names = (name for name, each in traversals().items() if each.kinds != ("scatter",))
    assert {"row_windows"}.union(*reached) >= {name.replace("-", "_") for name in names}


@pytest.mark.parametrize("seed", range(4, 4 + 9 * SCALE))
def test_a_random_function_equals_its_loop(seed):
    for chip in CHIPS if SCALE > 1 else [CHIPS[seed // 3 % 2]]:
        assert len(check_every_traversal(RandomFunction(seed), f"emulator:{chip}")) >= 6


def test_the_results_have_finite_numbers_infinities_and_nan():
    results = np.concatenate([RandomFunction(seed).expected[0].ravel() for seed in range(18)])
    assert np.isfinite(results).mean() > 0.5
    assert np.isnan(results).any()
    assert np.isinf(results).any()


def test_a_dropped_entry_would_be_noticed():
    case = RandomFunction(0)
    wrong = case.expected[0].astype(case.dtype)
    wrong[4] += 0.125
    with pytest.raises(AssertionError):
        case.check(wrong)
