import pytest

from tests.support.product_cases import ProductCases


@pytest.mark.parametrize(
    "device, dtype", [("emulator:gfx1101", "float32"), ("emulator:gfx942", "float32")]
)
class TestProducts(ProductCases):
    pass
