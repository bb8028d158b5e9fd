import pytest

from tests.support.spmv_cases import SpmvCases


@pytest.mark.parametrize(
    "device, dtype", [("emulator:gfx1101", "float32"), ("emulator:gfx942", "float64")]
)
class TestSpmv(SpmvCases):
    pass
