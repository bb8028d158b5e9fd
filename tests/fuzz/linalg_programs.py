"""A seeded generator of linalg programs on sparse matrices, with NumPy's result for each."""

import itertools
from random import Random
from typing import NamedTuple

import numpy as np

from tests.fuzz.linalg_bodies import BINARY, Body, Term
from tests.fuzz.linalg_tensors import Tensor, literal, random_encoding

# The magnitude up to which each type holds every integer, and six digits print it.
_EXACT = {"f32": 10**5, "f64": 10**5, "f16": 2048, "bf16": 256}
_EXACT |= {"i8": 127, "i16": 2**15 - 1, "i32": 10**9, "i64": 10**9}


class Program(NamedTuple):
    seed: int
    text: str
    """The functions `@kernel_SEED`, and `@run_SEED`, which prints each of `expected`."""
    expected: list[np.ndarray]
    tolerance: float


def program(seed):
    random = Random(seed)
    while True:
        generator = _Generator(random)
        result = generator.program(seed)
        if generator.largest <= _EXACT[generator.element]:
            return result


class _Generator:
    """Loops 0 and 1 are the matrix's. The operation lists them all in a random order."""

    def __init__(self, random):
        self.random, self.largest = random, 0
        self.element = random.choice(["f32", "f32", "f64", "f64", "i32", "i32", *_EXACT])
        self.kind = random.choice(["dense"] * 7 + ["pattern", "pattern", "two"])
        self.encoding = random_encoding(random, blocks=self.kind != "two")
        self.is_dynamic = random.random() < 0.3
        self.extents = [size * random.randint(1, 7 // size) for size in self.encoding.block]
        extra = 0 if self.kind == "two" else random.choice([0, 0, 0, 1, 1, 1, 2, 3])
        self.extents += [random.randint(1, 4) for _ in range(extra)]
        self.loops = list(range(len(self.extents)))
        self.order = random.sample(self.loops, len(self.loops))
        self.arguments, self.lines = {}, []

    def program(self, seed):
        build = {"dense": self._dense, "pattern": self._pattern, "two": self._two}[self.kind]
        name, result = build()
        shown = {"%result": result}
        if self.random.random() < 0.3:  # No argument may change while it has a reader.
            shown |= [self.random.choice(list(self.arguments.items()))]
        names, tensors = ", ".join(self.arguments), self.arguments.items()
        lines = [
            f"func.func @kernel_{seed}({', '.join(f'{n}: {t.type}' for n, t in tensors)})",
            f"    -> {result.type} {{",
            *self.lines,
            f"return {name} : {result.type}\n}}",
            f"func.func @run_{seed}() {{",
            *(line for name, tensor in tensors for line in tensor.define(name)),
            f"%result = call @kernel_{seed}({names})",
            f"    : ({', '.join(tensor.type for _, tensor in tensors)}) -> {result.type}",
            *(line for name, tensor in shown.items() for line in tensor.print(name)),
            "return\n}",
        ]
        is_exact = np.all(result.values == result.values.round())
        tolerance = 0 if is_exact and "math.tanh" not in str(lines) else 2e-5 * (1 + self.largest)
        return Program(seed, "\n".join(lines), [each.values for each in shown.values()], tolerance)

    def _dense(self):
        random, body = self.random, Body(self.random, self.element)
        kept = random.choice([[0], [0], [0], [1], [1], [], [0, 1]])
        parallel = kept + [loop for loop in self.loops[2:] if random.random() < 0.6]
        random.shuffle(parallel)
        matrix, operands = self._matrix(self.encoding), self._dense_operands()
        entry, *others = (self._term(*each) for each in [(matrix, [0, 1]), *operands])
        others.append(body.constant(random.randint(-2, 3)))
        if random.random() < 0.15:
            loop = random.choice(self.loops)
            indices = self._spread(np.arange(self.extents[loop]), [loop])
            others.append(body.index(self.order.index(loop), indices))
        term = body.structured(entry, others, random.randint(0, 3))
        forms = ["sum"] * 3 + ["monoid", "reduce", "reduce", "recurrence"]
        form = random.choice(forms + ["assign"] * 6 * (len(parallel) == len(self.loops)))
        if form != "reduce" and random.random() < 0.25:
            term = body.arithmetic(term, others, may_round=form in ("sum", "assign"))
        output, initial = self._output(parallel, may_be_empty=form == "assign")
        values, yielded = self._reduce(body, form, term, initial.values, parallel)
        result = initial._replace(values=values)
        inputs = [(matrix, [0, 1]), *operands]
        name = self._generic(body, yielded, inputs, (output, result, parallel), self.order)
        while random.random() < 0.3 and np.all(values == values.round()):
            name, result, parallel = self._consumer(name, result, parallel)
        return name, result

    def _pattern(self):
        random, body = self.random, Body(self.random, self.element)
        matrix, operands = self._matrix(self.encoding), self._dense_operands()
        entry, *others = (self._term(*each) for each in [(matrix, [0, 1]), *operands])
        others.append(body.constant(random.randint(-2, 3)))
        tensor, parallel = self.arguments[matrix], [0, 1]
        initial = np.zeros_like(tensor.values)
        can_transpose = self.encoding.block[0] > 1 or self.encoding.block[1] == 1
        start = random.choice(
            ["empty", "empty", "fill", "in place"] + ["transposed"] * can_transpose
        )
        form = "assign" if len(self.loops) == 2 and random.random() < 0.7 else "sum"
        if start == "in place" and form == "sum":
            initial, form = tensor.values, random.choice(["sum", "reduce"])
        other = body.arithmetic(random.choice(others), others)
        if form == "reduce" or random.random() < 0.5:
            term = body.unary(entry, [other], has_absent=False)
        else:
            term = body.binary("mul", entry, other)
        if start == "transposed":
            encoding = self.encoding._replace(
                is_transposed=not self.encoding.is_transposed, block=self.encoding.block[::-1]
            )
            tensor, parallel, initial = tensor._replace(encoding=encoding), [1, 0], initial.T
        elif start == "empty" and random.random() < 0.3:
            tensor = tensor._replace(encoding=self.encoding._replace(widths=(32, 64)))
        values, yielded = self._reduce(body, form, term, initial, parallel)
        result, output = tensor._replace(values=values), matrix
        if start == "fill":
            output = self._fill(matrix, result, 0)
        elif start != "in place":
            self.lines += result.empty(output := "%empty")
        inputs = [(matrix, [0, 1]), *operands]
        return self._generic(body, yielded, inputs, (output, result, parallel), self.order), result

    def _two(self):
        random, body = self.random, Body(self.random, self.element)
        is_sparse = random.random() < 0.6
        encodings = [self.encoding, *(random_encoding(random, blocks=False) for _ in range(2))]
        if is_sparse:
            transposed = self.encoding.is_transposed
            encodings = [each._replace(is_transposed=transposed) for each in encodings]
        inputs = [(self._matrix(encoding), [0, 1]) for encoding in encodings[:2]]
        left, right = (self._term(*each) for each in inputs)
        kind = random.choice(["add", "mul"] + ["sub", "max", None] * (not is_sparse))
        term = body.binary(kind, left, right) if kind else body.set_operation(left, right)
        result = Tensor(term.values, self.element, self.is_dynamic)
        result = result._replace(encoding=encodings[2] if is_sparse else None)
        self.lines += result.empty("%empty")
        return self._generic(body, term, inputs, ("%empty", result, [0, 1]), self.order), result

    def _consumer(self, name, tensor, loops):
        """An elementwise operation on `name`, which may transpose it."""
        body, order = Body(self.random, self.element), self.random.sample(loops, len(loops))
        bias = self._argument(along := self._some(loops))
        self.arguments[name] = tensor
        term = body.arithmetic(self._term(name, loops), [self._term(bias, along)])
        is_in_place = self.random.random() < 0.4
        parallel = loops if is_in_place else self.random.sample(loops, len(loops))
        rest = [loop for loop in self.loops if loop not in loops]
        shape = [self.extents[loop] if loop in loops else 1 for loop in self.loops]
        values = np.broadcast_to(term.values, shape).transpose(parallel + rest)
        result = tensor._replace(values=values.reshape(values.shape[: len(loops)]))
        if not is_in_place:
            self.lines += result.empty(f"{name}_empty")
        output = (name if is_in_place else f"{name}_empty", result, parallel)
        consumer = self._generic(body, term, [(name, loops), (bias, along)], output, order)
        del self.arguments[name]
        return consumer, result, parallel

    def _reduce(self, body, form, term, initial, parallel):
        """The output after the loops, which NumPy runs in order, and what the body yields."""
        random, old = self.random, Term("%old", np.array(0))
        kinds = ["add", "sub"] if body.has_regions and form != "reduce" else list(BINARY)
        kind = "add" if form == "sum" else random.choice(kinds)
        _, step = body.function(kind)
        if form == "assign":
            yielded, step = term, lambda _, new: new
        elif form == "reduce":
            text, _ = body.region([old, term], lambda a, b: body.binary(kind, a, b))
            operands = f"%old, {term.name}, {body.constant(kind == 'mul').name}"
            yielded = body.emit(
                f"sparse_tensor.reduce {operands} : {self.element} {text}", 0, type=""
            )
        elif form == "recurrence" and random.random() < 0.5:
            yielded, step = body.binary("sub", term, old), lambda old, new: new - old
        elif form == "recurrence":
            yielded, step = body.greater(old, term, old, term), np.maximum
        else:
            yielded = body.binary(kind, *([old, term] if kind == "sub" else [term, old]))
        reductions = [loop for loop in self.order if loop not in parallel]
        values, present = (
            np.broadcast_to(each, self.extents).transpose(reductions + parallel)
            for each in (term.values, term.present if form == "reduce" else True)
        )
        total = initial
        for at in itertools.product(*(range(self.extents[loop]) for loop in reductions)):
            total = np.where(present[at], step(total, values[at]), total)
            self.largest = max(self.largest, np.abs(total).max())
        # Kernels may take the terms in any order.
        sums = np.abs(values).sum(axis=tuple(range(len(reductions))))
        self.largest = max(self.largest, sums.max() + np.abs(initial).max())
        return np.asarray(total), yielded

    def _generic(self, body, yielded, inputs, output, order):
        destination, result, parallel = output
        names = ", ".join(f"d{loop}" for loop in order)
        maps = ", ".join(
            f"affine_map<({names}) -> ({', '.join(f'd{loop}' for loop in loops)})>"
            for loops in [*(loops for _, loops in inputs), parallel]
        )
        kinds = ", ".join('"parallel"' if loop in parallel else '"reduction"' for loop in order)
        operands = ", ".join(name for name, _ in inputs)
        types = ", ".join(self.arguments[name].type for name, _ in inputs)
        arguments = "".join(f"{name}_element: {self.element}, " for name, _ in inputs)
        name, self.largest = f"%r{len(self.lines)}", max(self.largest, body.largest)
        self.lines += [
            f"{name} = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}",
            f"    ins({operands} : {types}) outs({destination} : {result.type}) {{",
            f"^bb0({arguments}%old: {self.element}):",
            *body.lines,
            f"linalg.yield {yielded.name} : {self.element}",
            f"}} -> {result.type}",
        ]
        return name

    def _output(self, loops, may_be_empty):
        start = self.random.choice(["argument", "fill", *["empty"] * may_be_empty])
        if start == "argument":
            name = self._argument(loops)
            return name, self.arguments[name]
        number = self.random.choice([0, 0, 1, -3])
        values = np.full([self.extents[loop] for loop in loops], number)
        tensor = Tensor(values, self.element, self.is_dynamic)
        self.lines += tensor.empty("%empty")
        return self._fill("%empty", tensor, number) if start == "fill" else "%empty", tensor

    def _fill(self, name, tensor, number):
        self.lines += [
            f"%start = arith.constant {literal(number, self.element)} : {self.element}",
            f"%filled = linalg.fill ins(%start : {self.element}) outs({name} : {tensor.type})"
            f" -> {tensor.type}",
        ]
        return "%filled"

    def _dense_operands(self):
        """At least one operand has each loop that the matrix lacks."""
        indexings = [self._some(self.loops) for _ in range(self.random.randint(1, 3))]
        for loop in self.loops[2:]:
            if not any(loop in each for each in indexings):
                self.random.choice(indexings).append(loop)
        return [(self._argument(loops), loops) for loops in indexings]

    def _matrix(self, encoding):
        return self._argument([0, 1], encoding, self.random.choice([0, 0.2, 0.4, 0.4, 0.7, 1]))

    def _argument(self, loops, encoding=None, density=1):
        numbers = np.random.default_rng(self.random.getrandbits(32))
        shape = [self.extents[loop] for loop in loops]
        values = np.asarray(numbers.integers(-3, 4, shape) * (numbers.random(shape) < density))
        name = f"%x{len(self.arguments)}_{len(self.lines)}"
        self.arguments[name] = Tensor(values, self.element, self.is_dynamic, encoding)
        return name

    def _term(self, name, loops):
        tensor = self.arguments[name]
        present = self._spread(tensor.stored, loops) if tensor.encoding else True
        return Term(f"{name}_element", self._spread(tensor.values, loops), present)

    def _spread(self, values, loops):
        """`values` with an axis for each loop."""
        shape = [self.extents[loop] if loop in loops else 1 for loop in self.loops]
        return values.transpose(np.argsort(loops).astype(int)).reshape(shape)

    def _some(self, loops):
        return self.random.sample(loops, self.random.randint(0, min(3, len(loops))))
