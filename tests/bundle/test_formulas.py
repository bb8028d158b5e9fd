import math
import operator
from types import SimpleNamespace

import pytest

from sparsewave.bundle.formulas import OPERATORS, compiled, evaluate

MEANINGS = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul")},
    "ceildiv": lambda left, right: math.ceil(left / right),
    "div": operator.floordiv,
    "rem": operator.mod,
    "min": min,
    "max": max,
}
ODD_NAME = "it's \\ ]"
ARRAY = SimpleNamespace(address=64, layout=SimpleNamespace(shape=(7, 3), strides=(5, 1)))
OPERANDS = {"a": ARRAY, ODD_NAME: 2}


def test_constants_and_the_facts_of_operands():
    formulas = [-3, 0.1, float("inf"), ("address", "a"), ("stride", "a", 0), ("scalar", ODD_NAME)]
    assert compiled(formulas)(OPERANDS) == [-3, 0.1, float("inf"), 64, 5, 2]


@pytest.mark.parametrize("name", OPERATORS)
def test_each_operator(name):
    assert evaluate((name, ("size", "a", 0), ("scalar", ODD_NAME)), OPERANDS) == MEANINGS[name](
        7, 2
    )
    assert evaluate((name, -2, ("sub", 1, ("size", "a", 1))), OPERANDS) == MEANINGS[name](-2, -2)


@pytest.mark.parametrize("formula", [("size", "a", "0"), ("print", 1, 2), "1", None])
def test_only_formulas_are_compiled(formula):
    with pytest.raises(ValueError, match="not a formula"):
        compiled([formula])


def test_an_operand_that_is_not_given_is_named():
    with pytest.raises(KeyError, match="'b'"):
        compiled([("scalar", "b")])(OPERANDS)
