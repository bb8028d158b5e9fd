import pytest

from tests.support.product_cases import ProductCases


@pytest.fixture
def device(gpu):
    return gpu


@pytest.mark.parametrize("dtype", ["float32", "float64"])
class TestProducts(ProductCases):
    pass
