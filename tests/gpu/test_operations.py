import pytest

from sparsewave.runtime.devices import open_device
from tests.support.operation_cases import CASES


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_numpy(case, gpu):
    case.check(open_device(gpu).target, gpu)
