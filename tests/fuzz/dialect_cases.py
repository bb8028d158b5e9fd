"""A sample as operands of one of the dialect's operations, with the results that it must give."""

import numpy as np

from sparsewave.runtime.matrices.csr import Csr
from sparsewave.tools.running import reference
from tests.fuzz import bodies
from tests.fuzz.recipes import SampleInputs
from tests.support import operation_cases as shared
from tests.support.trials import SPARE, Case, Trial, padded


def spmm(recipe, inputs):
    matrix = inputs.matrix()
    b = inputs.numbers(matrix.shape[1], inputs.sample.width)
    shared.with_specials(b[:, 1:2])
    yield shared.product_trial(inputs, inputs.csr(matrix), matrix, b)


def bsr_spmm(recipe, inputs):
    block = recipe.attributes["blockSize"]
    yield shared.bsr_trial(inputs, inputs.matrix(), block, inputs.sample.width)


def sddmm(recipe, inputs):
    matrix, depth = inputs.matrix(), inputs.sample.depth
    lhs, rhs = inputs.numbers(matrix.shape[0], depth), inputs.numbers(depth, matrix.shape[1])
    entries = matrix.tocoo()
    dots = np.sum(lhs[entries.row] * rhs.T[entries.col], axis=1)
    expected = bodies.evaluate(recipe.formula, recipe.element, entries.data, dots)
    dense = {"lhs": inputs.floats(lhs), "rhs": inputs.floats(rhs)}
    out = {"out": inputs.output(matrix.nnz + SPARE)}
    yield Trial(inputs.csr(matrix) | dense | out, {"out": padded(expected, np.nan)})


def rowwise_map(recipe, inputs):
    return shared.map_in_place(
        inputs, lambda a, b: bodies.evaluate(recipe.formula, recipe.element, a, b)
    )


def attention(recipe, inputs):
    matrix, sample = inputs.matrix(), inputs.sample
    (rows, columns), heads = matrix.shape, [sample.heads] if sample.heads > 1 else []
    query, key = (inputs.reals(count, *heads, sample.depth) for count in (rows, columns))
    value = inputs.reals(columns, *heads, sample.width)
    pattern = Csr.from_scipy(matrix, value.dtype)
    expected = reference.attention(pattern, query, key, value, 0.75)
    stored = inputs.csr(matrix)
    del stored["values"]
    dense = {"query": query, "key": key, "value": value, "scale": 0.75}
    yield Trial(stored | dense | {"output": inputs.floats(expected.poison())}, {"output": expected})


def position_reduce(recipe, inputs):
    lower = inputs.sample.depth
    yield shared.keyed_sum_trial(inputs, lower, lower + sum(inputs.sample.lengths))


def of_kind(recipe, inputs):
    kinds = {
        "sum": shared.row_sum,
        "max": shared.row_max,
        "add": shared.add,
        "multiply": shared.multiply,
    }
    return kinds[recipe.attributes["kind"]](inputs)


TRIALS = {
    "spmv": lambda recipe, inputs: shared.spmv(inputs),
    "coo_spmv": lambda recipe, inputs: shared.coo_spmv(inputs),
    "spmm": spmm,
    "bsr_spmm": bsr_spmm,
    "sddmm": sddmm,
    "csr_rowwise_map": rowwise_map,
    "csr_row_reduce": of_kind,
    "csr_elementwise": of_kind,
    "attention": attention,
    "position_reduce": position_reduce,
}


def case_of(recipe, sample):
    if recipe.operation == "position_reduce":
        body = shared.SCATTERED_KEYS
    else:
        body = None if recipe.formula is None else bodies.spell(recipe.formula, recipe.element)
    return Case(
        recipe.operation,
        lambda _: TRIALS[recipe.operation](recipe, SampleInputs.of(recipe, sample)),
        recipe.element,
        recipe.index,
        recipe.layout,
        recipe.options,
        recipe.attributes,
        body,
    )
