"""The builder refuses, while building, what would otherwise give wrong IR in silence."""

import pytest

from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.control import cond, for_loop, while_loop
from sparsewave.compiler.ir.builder.values import constant
from sparsewave.compiler.ir.context import new_context


@pytest.fixture(autouse=True)
def module():
    with new_context():
        built = ir.Module.create()
        with ir.InsertionPoint(built.body):
            yield built


def test_equality_builds_a_comparison(module):
    one, half = constant(1), constant(0.5, types.named("f32"))
    assert [str(each.type) for each in (one == constant(2), half != 0)] == ["i1", "i1"]
    assert "arith.cmpi eq" in str(module)
    assert "arith.cmpf une" in str(module)


def test_python_cannot_branch_on_a_comparison():
    with pytest.raises(TypeError, match="use `when` or `select`"):
        [constant(1)].index(constant(1))


@pytest.mark.parametrize(
    "body, complaint",
    [
        (lambda a, b: [a], "must return"),
        (lambda a, b: [b, a], "must return"),
        (lambda a, b: [[a], b], "must return"),
        (lambda a, b: [a, 0.0], "not 0.0"),
        (lambda a, b: None, "must return"),
    ],
)
def test_loops_and_branches_check_what_they_carry(body, complaint):
    initial = [constant(0), constant(0, types.named("f32"))]
    with pytest.raises(TypeError, match=complaint):
        for_loop(0, constant(4), initial=initial)(lambda _, carried: body(*carried))
    with pytest.raises(TypeError, match=complaint):
        while_loop(lambda carried: carried[0] < 4, initial=initial)(lambda carried: body(*carried))
    with pytest.raises(TypeError, match=complaint):
        cond(initial[0] < 4, lambda: body(*initial), initial)
