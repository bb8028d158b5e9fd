"""spirv-val accepts the module of every operation."""

import pytest

from sparsewave.bundle.chips import Target
from sparsewave.bundle.request import Operand, Request, scalar
from sparsewave.compiler import compile_request
from sparsewave.runtime.operations import catalog
from tests.support.algebra import POLLING_AND_HASHING, request_of
from tests.support.operation_cases import CASES
from tests.support.spirv import disassembled, need, validate

PORTABLE, SUBGROUPS = Target.of("spirv"), Target.of("spirv-subgroups")


def kind_of(request):
    """Requests of one kind differ only in their types and their tilings."""
    if (computation := request.computation) is None:
        return request.operation
    names = (operand.name for operand in request.operands)
    return "-".join([request.name, computation.kind.value, *names])


INTERNAL = {kind_of(request): request for request in catalog.defaults(PORTABLE)}
for case in CASES:
    INTERNAL.pop(case.operation, None)


def check(request):
    need("spirv-val")
    kernels = compile_request(request).kernels
    assert kernels
    for kernel in kernels:
        validate(kernel.code)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_every_operation_mapping_and_type(case):
    check(case.requests(PORTABLE)[0])


@pytest.mark.parametrize("operation", INTERNAL)
def test_every_operation_that_the_runtime_asks_for(operation):
    check(INTERNAL[operation])


@pytest.mark.parametrize("routine", POLLING_AND_HASHING)
def test_the_kernels_that_poll_or_hash(routine):
    for kernel in compile_request(request_of(routine, Target.of("spirv"))).kernels:
        validate(kernel.code)


def test_attention():
    operands = (
        *(Operand(name, "i32") for name in ("offsets", "columns")),
        *(Operand(name, "f32", (None, None)) for name in ("query", "key", "value")),
        scalar("scale", "f32"),
        Operand("output", "f32", (None, None)),
    )
    check(Request("attention", operands, PORTABLE))


@pytest.mark.parametrize("target", [PORTABLE, SUBGROUPS], ids=str)
def test_a_wave_trades_values_in_the_way_that_its_chip_has(target):
    case = next(case for case in CASES if "wave-per-row" in str(case))
    text = disassembled(compile_request(case.requests(target)[0]).kernels[0].code)
    for mark in ("OpGroupNonUniformShuffle", "SubgroupSize 32", "Version: 1.3"):
        assert (mark in text) == (target is SUBGROUPS)
    assert ("OpControlBarrier" in text) == (target is PORTABLE)
    assert "LocalSize 256 1 1" in text
