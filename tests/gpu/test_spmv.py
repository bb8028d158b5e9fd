import pytest

from tests.support.spmv_cases import SpmvCases


@pytest.fixture
def device(gpu):
    return gpu


@pytest.mark.parametrize("dtype", ["float32", "float64"])
class TestSpmv(SpmvCases):
    pass
