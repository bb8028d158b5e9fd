"""Every operation and mapping, written once for the emulator and for real GPUs."""

from functools import partial

import numpy as np
import scipy.sparse

from tests.support.trials import ROW_LENGTHS, SHORT_ROW_LENGTHS, SPARE, Case, Trial, padded

BLOCK = 3
KEYS = 13


def with_specials(dense):
    """inf and NaN, which may reach only the rows that store their columns."""
    if len(dense) > 300:
        dense[0], dense[300] = np.inf, np.nan
    return dense


def vectors(inputs, matrix):
    plain = inputs.numbers(matrix.shape[1])
    return [plain, with_specials(plain.copy())] if matrix.nnz else [plain]


def spmv(inputs):
    for matrix in inputs.matrices():
        for x in vectors(inputs, matrix):
            dense = {"x": inputs.floats(x), "y": inputs.output(matrix.shape[0])}
            yield Trial(inputs.csr(matrix) | dense, {"y": matrix @ x})


def coo_spmv(inputs):
    """Shuffled or by column, with repeats, and more rows than workgroup memory has sums for."""
    for matrix in inputs.matrices([*ROW_LENGTHS, *[0] * 4200, 7]):
        entries = matrix.tocoo()
        order = inputs.random.choice(matrix.nnz, matrix.nnz)
        if inputs.layout == "strided":
            order = order[np.argsort(entries.col[order])]
        rows, columns, values = entries.row[order], entries.col[order], entries.data[order]
        for x in vectors(inputs, matrix):
            operands = {
                "rows": inputs.indices(rows),
                "columns": inputs.indices(columns),
                "values": inputs.floats(values),
                "x": inputs.floats(x),
                "y": inputs.output(matrix.shape[0]),
            }
            yield Trial(operands, {"y": np.bincount(rows, values * x[columns], matrix.shape[0])})


def product_trial(inputs, stored, matrix, b):
    dense = {"b": inputs.floats(b), "c": inputs.output(matrix.shape[0], b.shape[1])}
    return Trial(stored | dense, {"c": matrix @ b})


def spmm(inputs):
    for matrix in inputs.matrices(SHORT_ROW_LENGTHS):
        widths = [3, 0, 1, 33] if matrix.nnz and inputs.layout == "dynamic" else [7]
        for width in widths:
            b = inputs.numbers(matrix.shape[1], width)
            with_specials(b[:, 1:2])
            yield product_trial(inputs, inputs.csr(matrix), matrix, b)


def bsr_trial(inputs, pattern, block, width):
    blocks = inputs.numbers(pattern.nnz, block, block)
    shape = tuple(block * extent for extent in pattern.shape)
    matrix = scipy.sparse.bsr_array((blocks, pattern.indices, pattern.indptr), shape=shape)
    stored = {
        "offsets": inputs.indices(pattern.indptr),
        "columns": inputs.indices(pattern.indices),
        "values": inputs.floats(blocks.ravel()),
    }
    return product_trial(inputs, stored, matrix, inputs.numbers(shape[1], width))


def bsr_spmm(inputs):
    for pattern in inputs.matrices([0, 1, 90, 0, 0, 11, 0]):
        yield bsr_trial(inputs, pattern, BLOCK, 5)


def sddmm(inputs):
    for matrix in inputs.matrices(SHORT_ROW_LENGTHS):
        for depth in (3, 0):
            lhs, rhs = (
                inputs.numbers(matrix.shape[0], depth),
                inputs.numbers(depth, matrix.shape[1]),
            )
            entries = matrix.tocoo()
            dense = {"lhs": inputs.floats(lhs), "rhs": inputs.floats(rhs)}
            out = {"out": inputs.output(matrix.nnz + SPARE)}
            expected = entries.data - (lhs @ rhs)[entries.row, entries.col]
            yield Trial(inputs.csr(matrix) | dense | out, {"out": padded(expected, np.nan)})


def row_reduce(inputs, reduce):
    """The second row is all negative, and the last holds a NaN."""
    for matrix in inputs.matrices([0, 2, *ROW_LENGTHS, 3]):
        if matrix.nnz:
            matrix.data[:2] *= -1
            matrix.data[-2:-1] = np.nan
        bounds = zip(matrix.indptr, matrix.indptr[1:], strict=False)
        expected = [reduce(matrix.data[begin:end]) for begin, end in bounds]
        yield Trial(inputs.csr(matrix) | {"out": inputs.output(len(expected))}, {"out": expected})


def row_sum(inputs):
    return row_reduce(inputs, np.sum)


def row_max(inputs):
    return row_reduce(inputs, partial(np.max, initial=-np.inf))


def map_in_place(inputs, function=np.subtract):
    for matrix in inputs.matrices(SHORT_ROW_LENGTHS):
        per_row, stored = inputs.numbers(matrix.shape[0]), inputs.csr(matrix)
        expected = function(matrix.data, per_row[matrix.tocoo().row])
        operands = stored | {"per_row": inputs.floats(per_row), "out": stored["values"]}
        yield Trial(operands, {"out": padded(expected, np.nan)})


def map_exp(inputs):
    return map_in_place(inputs, lambda value, per_row: np.exp(value - per_row))


def elementwise_trial(inputs, combine, left):
    """Entries that cancel must stay stored."""
    right = -inputs.sparse(np.diff(left.indptr)[::-1].tolist(), left.shape[1])
    right.data = right.data.round()
    stored = combine(left.toarray() != 0, right.toarray() != 0)
    count = np.count_nonzero(stored)
    unused = left.nnz + right.nnz + 2 * SPARE - count
    out = {
        "out_offsets": inputs.indices(np.full(left.shape[0] + 1, -1)),
        "out_columns": inputs.indices(np.full(count + unused, -1)),
        "out_values": inputs.output(count + unused),
        "nnz": inputs.indices([-1]),
    }
    values = combine(left.toarray(), right.toarray())[stored]
    expected = {
        "out_offsets": np.cumsum([0, *stored.sum(axis=1)]),
        "out_columns": [*stored.nonzero()[1], *[-1] * unused],
        "out_values": [*values, *[np.nan] * unused],
        "nnz": [count],
    }
    return Trial(inputs.csr(left, "left_") | inputs.csr(right, "right_") | out, expected)


def elementwise(inputs, combine):
    """Over several tiles of the prefix sum."""
    lengths = [*SHORT_ROW_LENGTHS, *inputs.random.integers(0, 40, 590)]
    for left in inputs.matrices(lengths):
        yield elementwise_trial(inputs, combine, left)


def add(inputs):
    return elementwise(inputs, np.add)


def multiply(inputs):
    return elementwise(inputs, np.multiply)


def keyed_sum_trial(inputs, lower, upper):
    """What SCATTERED_KEYS computes: runs of three positions, whose keys recur in no order."""
    positions = np.arange(lower, upper)
    expected = np.bincount((positions // 3) ** 2 % KEYS, positions % 64, KEYS)
    return Trial({"lower": lower, "upper": upper, "out": inputs.output(KEYS)}, {"out": expected})


def keyed_sum(inputs):
    for lower, upper in [(5, 1500), (7, 8), (9, 9)]:
        yield keyed_sum_trial(inputs, lower, upper)


def axpby(inputs):
    for shape in [(300,), (3, 5, 33)]:
        source, old = inputs.numbers(*shape), inputs.numbers(*shape)
        for beta, destination in [(-0.5, inputs.floats(old)), (0.0, inputs.output(*shape))]:
            operands = {"alpha": 3.0, "source": inputs.floats(source), "beta": beta}
            expected = {"destination": 3 * source + beta * old}
            yield Trial(operands | {"destination": destination}, expected)


def gather(inputs):
    source, indices = inputs.numbers(40), inputs.random.integers(-2, 40, 300)
    operands = {"source": inputs.floats(source), "indices": inputs.indices(indices)}
    expected = {"destination": np.where(indices < 0, 0, source[indices])}
    yield Trial(operands | {"destination": inputs.output(300)}, expected)


DIFFERENCE = """^bb0(%a: T, %b: T):
  %difference = arith.subf %a, %b : T
  sparsewave.yield %difference : T"""

EXP_OF_DIFFERENCE = """^bb0(%a: T, %b: T):
  %difference = arith.subf %a, %b : T
  %exp = math.exp %difference : T
  sparsewave.yield %exp : T"""

SCATTERED_KEYS = f"""^bb0(%position: index):
  %three = arith.constant 3 : index
  %keys = arith.constant {KEYS} : index
  %period = arith.constant 64 : index
  %run = arith.divui %position, %three : index
  %square = arith.muli %run, %run : index
  %key = arith.remui %square, %keys : index
  %phase = arith.remui %position, %period : index
  %integer = arith.index_cast %phase : index to i32
  %value = arith.sitofp %integer : i32 to T
  sparsewave.yield %key, %value : index, T"""

PLAIN = {}
WIDE = {"element": "f64", "index": "i64", "layout": "strided"}
HALF = {"element": "f16", "index": "i16", "layout": "static"}
BRAIN = {"element": "bf16", "index": "index", "layout": "static"}


def spmv_cases():
    for mapping, narrow in [
        ("thread-per-row", HALF),
        ("wave-per-row", BRAIN),
        ("block-per-row", HALF),
        ("thread-per-position", BRAIN),
        ("wave-per-position", HALF),
        ("auto", HALF),
    ]:
        case, options = partial(Case, "spmv", spmv), {"spmv-mapping": mapping}
        yield case(options=options)
        yield case(options=options | {"spmv-block-size": 192}, **WIDE)
        yield case(options=options | {"spmv-block-size": 1024}, **narrow)
    for reduction in ("atomic", "segmented"):
        chunked = {"spmv-position-chunk-size": 7, "spmv-position-reduction": reduction}
        yield case(options={"spmv-mapping": "thread-per-position", "spmv-block-size": 33} | chunked)


def spmm_cases():
    case = partial(Case, "spmm", spmm)
    tiled, flat = {"spmm-mapping": "wave-per-row-tile"}, {"spmm-mapping": "thread-per-position"}
    for types in (PLAIN, WIDE, BRAIN):
        yield case(options={"spmm-mapping": "thread-per-output"}, **types)
    yield case(options=tiled)
    yield case(options=tiled | {"spmm-tile-size": 5, "spmm-block-size": 192}, **WIDE)
    yield case(options=tiled | {"spmm-tile-size": 1}, **HALF)
    yield case(options=flat)
    yield case(options=flat | {"spmm-position-chunk-size": 5}, element="f64", layout="static")
    yield case(options=flat, **HALF)
    for types in (PLAIN, WIDE, BRAIN):
        yield case(options={"spmm-mapping": "auto"}, **types)
    yield case(options={"spmm-mapping": "auto", "single-launch": True}, layout="static")


def auto_cases():
    options = {f"{kind}-mapping": "auto" for kind in ("spmv", "spmm", "sddmm", "row")}
    case = partial(Case, options=options)
    for types in (PLAIN, HALF):
        yield case("coo_spmv", coo_spmv, **types)
        yield case("csr_rowwise_map", map_in_place, body=DIFFERENCE, **types)
        yield case("csr_row_reduce", row_max, attributes={"kind": "max"}, **types)
    yield case("bsr_spmm", bsr_spmm, attributes={"blockSize": BLOCK})
    yield case("sddmm", sddmm, body=DIFFERENCE, **WIDE)


def other_cases():
    for types in (PLAIN, WIDE, HALF):
        yield Case("coo_spmv", coo_spmv, **types)
        yield Case("bsr_spmm", bsr_spmm, attributes={"blockSize": BLOCK}, **types)
        yield Case("csr_rowwise_map", map_in_place, body=DIFFERENCE, **types)
        yield Case("csr_row_reduce", row_max, attributes={"kind": "max"}, **types)
    for types in (PLAIN, WIDE, BRAIN):
        yield Case("sddmm", sddmm, body=DIFFERENCE, **types)
        yield Case("csr_row_reduce", row_sum, attributes={"kind": "sum"}, **types)
    yield Case("csr_rowwise_map", map_exp, body=EXP_OF_DIFFERENCE, tolerance=2e-6)
    for trials, types in [(add, PLAIN), (add, BRAIN), (multiply, WIDE)]:
        settings = {"attributes": {"kind": trials.__name__}, **types}
        yield Case("csr_elementwise", trials, options={"elementwise-block-size": 100}, **settings)
    for types in (WIDE, {"element": "bf16"}):
        yield Case("axpby", axpby, **types)
        yield Case("gather", gather, **types)
    yield from map(keyed_sum_case, ("f32", "bf16"))


def keyed_sum_case(element):
    return Case(
        "position_reduce", keyed_sum, element, attributes={"kind": "sum"}, body=SCATTERED_KEYS
    )


CASES = [*spmv_cases(), *spmm_cases(), *other_cases(), *auto_cases()]
