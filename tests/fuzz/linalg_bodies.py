"""Random bodies for `linalg.generic`, each built as MLIR and as NumPy at once."""

from typing import NamedTuple

import numpy as np

from tests.fuzz.linalg_tensors import is_float, literal

# Each has its name on floats, its name on integers, and its meaning.
BINARY = {
    "add": ("addf", "addi", np.add),
    "sub": ("subf", "subi", np.subtract),
    "mul": ("mulf", "muli", np.multiply),
    "max": ("maximumf", "maxsi", np.maximum),
    "min": ("minimumf", "minsi", np.minimum),
    "max-or": ("maxnumf", "ori", np.maximum),
    "min-xor": ("minnumf", "xori", np.minimum),
}
_BITWISE = {"ori": np.bitwise_or, "xori": np.bitwise_xor}
_MATH = {"exp": np.exp, "tanh": np.tanh, "expm1": np.expm1}


class Term(NamedTuple):
    """A value at every point of the loops. It is zero where it is not present."""

    name: str
    values: np.ndarray
    present: np.ndarray | bool = True


class Body:
    """The lines of a body. All its numbers are integers, but for one last function of `math`."""

    def __init__(self, random, element):
        self.random, self.element, self.lines = random, element, []
        self.largest = 0
        """The greatest magnitude so far, which tells whether the element type is exact."""
        self.has_regions = False
        self._names = 0

    def emit(self, text, values, present=True, type=None):
        name = self._name()
        self.lines.append(f"{name} = {text} : {self.element if type is None else type}".strip(" :"))
        self.largest = max(self.largest, np.abs(values).max(initial=0))
        return Term(name, np.where(present, values, 0), present)

    def constant(self, number):
        return self.emit(f"arith.constant {literal(number, self.element)}", np.array(number))

    def function(self, kind):
        """The operation's name, and its meaning."""
        on_floats, on_integers, function = BINARY[kind]
        if is_float(self.element):
            return f"arith.{on_floats}", function
        return f"arith.{on_integers}", _BITWISE.get(on_integers, function)

    def binary(self, kind, left, right):
        name, function = self.function(kind)
        present = left.present & right.present if kind == "mul" else left.present | right.present
        return self.emit(
            f"{name} {left.name}, {right.name}", function(left.values, right.values), present
        )

    def greater(self, left, right, if_true, if_false):
        test = "arith.cmpf ogt" if is_float(self.element) else "arith.cmpi sgt"
        holds = self.emit(f"{test}, {left.name}, {right.name}", left.values > right.values)
        values = np.where(holds.values, if_true.values, if_false.values)
        return self.emit(f"arith.select {holds.name}, {if_true.name}, {if_false.name}", values)

    def index(self, loop, values):
        index = self.emit(f"linalg.index {loop}", values, type="index")
        integer = "i32" if is_float(self.element) else self.element
        cast = self.emit(f"arith.index_cast {index.name}", values, type=f"index to {integer}")
        if not is_float(self.element):
            return cast
        return self.emit(f"arith.sitofp {cast.name}", values, type=f"i32 to {self.element}")

    def region(self, operands, build):
        """The text of a region whose arguments stand for `operands`, and what it yields."""
        outer, self.lines = self.lines, []
        arguments = [Term(self._name(), each.values) for each in operands]
        result = build(*arguments)
        inner, self.lines = self.lines, outer
        header = ", ".join(f"{each.name}: {self.element}" for each in arguments)
        lines = [f"^bb0({header}):" if header else "", *inner]
        text = "\n".join([*lines, f"sparse_tensor.yield {result.name} : {self.element}"])
        return f"{{{text}}}", result.values

    def unary(self, operand, others=(), has_absent=None):
        self.has_regions = True
        text, values = self.region([operand], lambda each: self._mixed(each, others))
        absent, elsewhere, present = "{}", 0, operand.present
        if self.random.random() < 0.3 if has_absent is None else has_absent:
            absent, elsewhere = self.region([], lambda: self.constant(self.random.randint(-1, 2)))
            present = True
        return self.emit(
            f"sparse_tensor.unary {operand.name} : {self.element} to {self.element} "
            f"present = {text} absent = {absent}",
            np.where(operand.present, values, elsewhere),
            present,
            type="",
        )

    def set_operation(self, left, right):
        self.has_regions = True
        kind = self.random.choice(list(BINARY))
        text, values = self.region([left, right], lambda a, b: self.binary(kind, a, b))
        present, regions = np.logical_and(left.present, right.present), [f"overlap = {text}"]
        for side, own, other in (("left", left, right), ("right", right, left)):
            text, alone = self.random.choice(["{}", "{}", "identity", None]), own.values
            if text is None:
                text, alone = self.region([own], self._mixed)
            if text != "{}":
                only = np.logical_and(own.present, np.logical_not(other.present))
                values, present = np.where(only, alone, values), present | only
            regions.append(f"{side} = {text}")
        types = f"{self.element}, {self.element} to {self.element}"
        text = f"sparse_tensor.binary {left.name}, {right.name} : {types} {' '.join(regions)}"
        return self.emit(text, values, present, type="")

    def structured(self, matrix, others, depth):
        """A term of the operations whose absent values MLIR's sparsifier defines."""
        if depth == 0:
            return matrix
        inner = self.structured(matrix, others, depth - 1)
        pair = [inner, self.random.choice([*others, *others, matrix])]
        self.random.shuffle(pair)
        match self.random.choice(["mul"] * 6 + ["add", "sub", "abs", "unary", "binary"]):
            case "abs":
                name = "math.absf" if is_float(self.element) else "math.absi"
                return self.emit(f"{name} {inner.name}", np.abs(inner.values), inner.present)
            case "unary":
                return self.unary(inner)
            case "binary":
                return self.set_operation(*pair)
            case kind:
                return self.binary(kind, *pair)

    def arithmetic(self, term, others, may_round=False):
        """`term` through an operation to which an absent value is only a zero."""
        other = self.random.choice(others)
        match self.random.choice(["relu", "select", "mask", "binary", "math"]):
            case "relu":
                return self.binary("max", term, self.constant(0))
            case "select":
                return self.greater(term, other, term, self.constant(1))
            case "mask":
                return self.greater(term, self.constant(0), other, self.constant(0))
            case "math" if may_round and self.element in ("f32", "f64"):
                name = self.random.choice(list(_MATH))
                return self.emit(f"math.{name} {term.name}", _MATH[name](term.values.clip(max=50)))
        return self.binary(self.random.choice(list(BINARY)), term, other)

    def _mixed(self, term, others=()):
        other = self.random.choice([*others, None]) or self.constant(self.random.randint(-2, 3))
        return self.binary(self.random.choice(["add", "mul", "sub", "max"]), term, other)

    def _name(self):
        self._names += 1
        return f"%t{self._names}"
