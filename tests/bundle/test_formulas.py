from types import SimpleNamespace

import pytest

from sparsewave.bundle.formulas import OPERATORS, compiled, evaluate

ODD_NAME = "it's \\ ]"
OPERANDS = {"a": SimpleNamespace(address=64, shape=(7, 3), strides=(5, 1)), ODD_NAME: 2}


def test_compiled_formulas_give_what_evaluated_ones_do():
    formulas = [-3, 0.1, float("inf"), ("address", "a"), ("stride", "a", 0)]
    formulas += [(name, ("size", "a", 0), ("scalar", ODD_NAME)) for name in OPERATORS]
    formulas += [(name, -2, ("sub", 1, ("size", "a", 1))) for name in OPERATORS]
    values = compiled(formulas, list(OPERANDS))
    assert values(*OPERANDS.values()) == [evaluate(formula, OPERANDS) for formula in formulas]


@pytest.mark.parametrize(
    "formula", [("size", "a", "0"), ("print", 1, 2), ("scalar", "b"), "1", None]
)
def test_only_formulas_are_compiled(formula):
    with pytest.raises(ValueError, match="not a formula"):
        compiled([formula], ["a"])
