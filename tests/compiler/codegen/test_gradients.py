"""The kernels of training build for every kind of chip. tests/pytorch checks what they compute."""

from dataclasses import replace
from unittest.mock import patch

import pytest

from sparsewave.bundle.chips import Target
from sparsewave.bundle.errors import SparseWaveError
from sparsewave.compiler import compile_request
from sparsewave.runtime.formats import planner
from sparsewave.runtime.operations import autograd, catalog
from tests.support.spmv_cases import banded
from tests.support.workloads import requests_of, structure_of

OPERATIONS = {operation.name: operation for operation in autograd.OPERATIONS}


def requests_for(name, chip):
    *_, workload = catalog.workloads(OPERATIONS[name], "f16", "i32")
    with patch.object(planner, "_BRIEF_STEPS", -1):  # A small graph would get no format.
        return requests_of(planner.plan(workload, structure_of(banded([1]), Target.of(chip), True)))


@pytest.mark.parametrize("chip", ["gfx942", "sm_90"])
@pytest.mark.parametrize("name", OPERATIONS)
def test_it_compiles(name, chip):
    launches = [len(compile_request(request).kernels) for request in requests_for(name, chip)]
    assert launches == [1] * (2 if name.startswith("softmax") else 1)


@pytest.mark.parametrize(
    "name, operand, element",
    [
        ("softmax", "partials", "f16"),
        ("maximum", "slot_entries", "i64"),
        ("maximum_values_gradient", "entries", "f32"),
        ("query_gradient", "slice_starts", "f32"),
        ("key_value_gradient", "counters", "f32"),
    ],
)
def test_a_wrong_type_is_named(name, operand, element):
    request = requests_for(name, "gfx942")[0]
    operands = (replace(o, element=element) if o.name == operand else o for o in request.operands)
    with pytest.raises(SparseWaveError, match=f"'{operand}'"):
        compile_request(replace(request, operands=tuple(operands)))
