"""`sparsewave.attention` on plain CSR."""

import numpy as np
import pytest

from sparsewave.bundle.chips import Target
from sparsewave.bundle.elements import accumulator_of, dtype_of
from sparsewave.bundle.request import Operand, Request, scalar
from sparsewave.tools.running import reference
from tests.support.launch import launch
from tests.support.product_cases import assert_right, dense
from tests.support.spmv_cases import matrix_with


@pytest.mark.parametrize(
    "chip, element, heads",
    [("gfx1101", "f32", ()), ("gfx942", "f64", (2,)), ("gfx1101", "f16", (3,))],
)
@pytest.mark.parametrize("depth, width, scale", [(70, 130, 0.3), (0, 1, 1.0), (3, 3, 1e4)])
def test_one_kernel_on_operands_of_any_strides(chip, element, heads, depth, width, scale):
    assert len(checked_program(chip, element, heads, depth, width, scale).kernels) == 1


@pytest.mark.parametrize("chip, heads", [("gfx1101", ()), ("gfx942", (2,))])
def test_the_mapping_auto(chip, heads):
    checked_program(chip, "f32", heads, 9, 20, 0.3, {"attention-mapping": "auto"})


def checked_program(chip, element, heads, depth, width, scale, options=None):
    dynamic = (None,) * (2 + len(heads))
    operands = (
        *(Operand(name, "i32") for name in ("offsets", "columns")),
        *(Operand(name, element, dynamic, dynamic) for name in ("query", "key", "value")),
        scalar("scale", accumulator_of(element)),
        Operand("output", element, dynamic, dynamic),
    )
    csr = matrix_with([0, 1, 35, 0, 4, 2, 3, 1, 2, 0], 40, element)
    shapes = [(10, *heads, depth), (40, *heads, depth), (40, *heads, width)]
    query, key, value = dense(shapes, dtype_of(element))
    expected = reference.attention(csr, query, key, value, scale)
    arrays = {"query": query, "key": np.asfortranarray(key), "value": value}
    arrays |= {"offsets": csr.offsets, "columns": csr.columns, "output": expected.poison()}
    request = Request("attention", operands, Target.of(chip), options=options or {})
    program = launch(request, scale=scale, **arrays)
    assert_right(arrays["output"], expected)
    return program
