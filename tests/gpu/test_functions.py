import pytest

from tests.fuzz.functions import RandomFunction
from tests.fuzz.traversals import check_every_traversal
from tests.support.scale import SCALE


@pytest.mark.parametrize("seed", range(28 * SCALE))
def test_a_random_function_equals_its_loop(gpu, seed):
    assert len(check_every_traversal(RandomFunction(seed), gpu)) >= 6
