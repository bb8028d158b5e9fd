"""A default pack holds every kernel that a call can need."""

import functools
import itertools

import pytest

from sparsewave.bundle.chips import Target
from sparsewave.bundle.elements import dtype_of
from sparsewave.bundle.formats.csr import MatrixTypes
from sparsewave.runtime.formats import planner
from sparsewave.runtime.formats.structure import Outline
from sparsewave.runtime.operations import arithmetic, autograd, builtin, catalog
from sparsewave.runtime.operations.operation import ArrayType
from tests.support.spmv_cases import banded
from tests.support.workloads import plan_of, requests_of, structure_of

pytestmark = [
    pytest.mark.parametrize("chip", ["gfx942", "sm_90"]),
    pytest.mark.parametrize("value", catalog.PACKED_VALUES),
]

GRAPH = banded([1, 2])
WIDTHS = (*range(10), 16, 33, 64, 100, 128, 500)


@functools.cache
def defaults(chip):
    return frozenset(catalog.defaults(Target.of(chip)))


def workloads(operation, types):
    """Yields the operation's workloads over `GRAPH`, at many widths and either alignment."""
    pairs = {pair for n in WIDTHS for pair in ((n, 8), (8, n))}
    for (width, depth), has_heads in itertools.product(
        pairs, {True, not operation.follows_strides}
    ):
        extents = {"rows": 2, "columns": 2, "entries": 3, "width": width, "depth": depth}
        operands = [
            ArrayType(
                tuple(extents.get(axis, 2) for axis in axes if has_heads or axis != "heads?"),
                dtype_of("i32" if name == "argmax" else types.value),
            )
            if axes
            else 0.5
            for name, axes, *_ in operation.parameters
        ]
        trace = operation.trace(types, (2, 2, 3), operands)
        if has_heads and operation.follows_strides:
            yield from (catalog.of_batch(trace, is_aligned) for is_aligned in (False, True))
        else:
            yield from trace.workloads


def assert_packed(operations, types, outline):
    kept = []  # Plans share their arrays only while one of them lives.
    for operation in operations:
        plans = [planner.plan(workload, outline) for workload in workloads(operation, types)]
        kept += plans
        needed = {request for plan in plans for request in requests_of(plan)}
        assert needed <= defaults(outline.target.chip.name), operation.name


def test_training(chip, value):
    structure = structure_of(GRAPH, Target.of(chip), is_renumbered=True)
    assert_packed(autograd.OPERATIONS, MatrixTypes(value, "i32", is_renumbered=True), structure)


def test_planned_matrices(chip, value):
    structure = structure_of(GRAPH, Target.of(chip))
    operations = *catalog.TUNABLE, builtin.softmax, *arithmetic.OPERATIONS
    assert_packed(operations, MatrixTypes(value, "i32"), structure)


@pytest.mark.parametrize("index", ["i32", "i64"])
@pytest.mark.parametrize("longest_row", [2, 2**20], ids=["rowwise", "merge-path"])
def test_views(chip, value, index, longest_row):
    outline = Outline((2, 2), longest_row, longest_row, Target.of(chip))
    assert_packed((*catalog.TUNABLE, builtin.softmax), MatrixTypes(value, index), outline)


def test_mappings_by_name(chip, value):
    csr = banded([1, 5], dtype_of(value))
    for name, mappings in planner.MAPPINGS.items():
        for mapping in mappings:
            plan = plan_of(name, csr, Target.of(chip), 5, mapping=mapping)
            assert defaults(chip).issuperset(requests_of(plan)), mapping
