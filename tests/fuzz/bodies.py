"""Region bodies as formulas: an argument's name, a number, or a list such as ["math.sqrt", "a"].

Every operation here is one that IEEE 754 rounds exactly, so results must match to the bit.
"""

import numpy as np

from sparsewave.bundle.elements import dtype_of

UNARY = {
    "arith.negf": np.negative,
    "math.absf": np.abs,
    "math.floor": np.floor,
    "math.sqrt": np.sqrt,
}
BINARY = {
    "arith.addf": np.add,
    "arith.subf": np.subtract,
    "arith.mulf": np.multiply,
    "arith.maximumf": np.maximum,
    "arith.minimumf": np.minimum,
    "arith.maxnumf": np.fmax,
}
COMPARISONS = {"olt": np.less, "oge": np.greater_equal, "une": np.not_equal}
"""Each takes four operands: two to compare, and the two results."""


def spell(formula, element):
    lines = [f"^bb0(%a: {element}, %b: {element}):"]

    def emit(operation):
        lines.append(f"  %v{len(lines)} = {operation} : {element}")
        return f"%v{len(lines) - 1}"

    def value_of(part):
        if isinstance(part, str):
            return f"%{part}"
        if isinstance(part, float):
            return emit(f"arith.constant {part}")
        name, operands = part[0], [value_of(operand) for operand in part[1:]]
        if name not in COMPARISONS:
            return emit(f"{name} {', '.join(operands)}")
        left, right, if_so, otherwise = operands
        holds = emit(f"arith.cmpf {name}, {left}, {right}")
        return emit(f"arith.select {holds}, {if_so}, {otherwise}")

    result = value_of(formula)
    return "\n".join([*lines, f"  sparsewave.yield {result} : {element}"])


@np.errstate(all="ignore")
def evaluate(formula, element, a, b):
    """In float64, with every value rounded to `element`."""
    if isinstance(formula, str):
        result = {"a": a, "b": b}[formula]
    elif isinstance(formula, float):
        result = np.full(len(a), formula)
    else:
        name, operands = formula[0], [evaluate(part, element, a, b) for part in formula[1:]]
        if name in COMPARISONS:
            result = np.where(COMPARISONS[name](*operands[:2]), *operands[2:])
        else:
            result = (UNARY | BINARY)[name](*operands)
    return result.astype(dtype_of(element)).astype(np.float64)
