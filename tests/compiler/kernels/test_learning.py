"""The kernels of training build for every kind of chip. tests/pytorch checks what they compute."""

from dataclasses import replace

import pytest

from sparsewave.bundle.chips import Target
from sparsewave.bundle.errors import SparseWaveError
from sparsewave.bundle.layouts import learning
from sparsewave.bundle.layouts.segments import Tiling
from sparsewave.compiler import compile_request

TILING = Tiling(lanes=2, vector=2, vectors=1, chunk=1, block_size=64)
TEAMED = {
    "softmax": learning.softmax_request,
    "softmax_gradient": learning.softmax_gradient_request,
    "maximum": learning.maximum_request,
    "query_gradient": learning.query_gradient_request,
    "key_value_gradient": learning.key_value_gradient_request,
}


def request_for(name, chip):
    if name in TEAMED:
        return TEAMED[name]("f16", "i32", TILING, Target.of(chip))
    return learning.maximum_gradient_request("f16", "i32", Target.of(chip))


@pytest.mark.parametrize("chip", ["gfx942", "sm_90"])
@pytest.mark.parametrize("name", [*TEAMED, "maximum_gradient"])
def test_it_compiles(name, chip):
    program = compile_request(request_for(name, chip))
    assert len(program.kernels) == (2 if name.startswith("softmax") else 1)


@pytest.mark.parametrize(
    "name, operand, element",
    [
        ("softmax", "statistics", "f16"),
        ("softmax_gradient", "gradient", "f32"),
        ("maximum", "entries", "i64"),
        ("maximum_gradient", "b_gradient", "f16"),
        ("query_gradient", "output", "f32"),
        ("key_value_gradient", "value_gradient", "f64"),
    ],
)
def test_a_wrong_type_is_named(name, operand, element):
    request = request_for(name, "gfx942")
    operands = (replace(o, element=element) if o.name == operand else o for o in request.operands)
    with pytest.raises(SparseWaveError, match=f"'{operand}'"):
        compile_request(replace(request, operands=tuple(operands)))
