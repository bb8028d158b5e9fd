"""Handwritten `sparsewave.compute` operations under each traversal of CSR, on the emulator."""

import numpy as np
import pytest

from sparsewave.bundle.chips import Target
from sparsewave.bundle.elements import element_of
from sparsewave.bundle.request import Operand, Request, scalar
from sparsewave.compiler.dialect.syntax import parse
from sparsewave.compiler.ir.context import new_context
from sparsewave.compiler.pipelines.compilation import compile_function
from sparsewave.runtime.emulator import needs_assembly
from tests.support.launch import launch

LENGTHS = [0, 1, 3, 0, 0, 70, 2, 33, 5, 0]
OFFSETS = np.cumsum([0, *LENGTHS], dtype=np.int32)
COLUMN_COUNT = 20
COLUMNS = np.random.default_rng(0).integers(0, COLUMN_COUNT, sum(LENGTHS), np.int32)
ROWS = np.repeat(np.arange(len(LENGTHS)), LENGTHS)

PER_ROW = ["thread-per-row", "wave-per-row", "block-per-row", "wave-per-row-panel"]
TERM = "^bb0(%row: index, %column: index, %entry: index, %head: index, %f: index, %value: f32):"

pytestmark = pytest.mark.parametrize("chip", ["gfx1101", "gfx942"])


def numbers(*shape):
    return np.random.default_rng(shape).integers(-4, 5, shape).astype(np.float32)


def unwritten(*shape):
    return np.full(shape, np.nan, np.float32)


VALUES = numbers(len(COLUMNS))


def storage_of(traversal):
    """CSR, with what else the traversal takes. Under `merge-path` two rows are split."""
    workspace = {"partials": np.zeros(4096, np.int32), "counters": np.zeros(512, np.int32)}
    extras = {
        "rowwise": {"log_span": 1, "row_blocks": 2},
        "merge-path": {"tile_steps": 24, **workspace},
    }
    return {"offsets": OFFSETS, "columns": COLUMNS, "values": VALUES, **extras.get(traversal, {})}


def run(regions, traversal, chip, identity="", **dense):
    """Runs a computation into `out`. `!x` is the type of `%x`; `%zero` and `%inf` are defined."""
    storage, target = storage_of(traversal), Target.of(chip)
    given = storage | dense
    operands = tuple(
        scalar(name, "index")
        if isinstance(array, int)
        else Operand(name, element_of(array.dtype), (None,) * array.ndim)
        for name, array in given.items()
    )
    aliases = "\n".join(
        f"!{o.name} = " + (f"memref<{'?x' * len(o.shape)}{o.element}>" if o.shape else o.element)
        for o in operands
    )
    is_tiled = traversal not in PER_ROW
    source = f"""{aliases}
    func.func @f({", ".join(f"%{name}: !{name}" for name in given)}) {{
      %zero = arith.constant 0.0 : f32
      %inf = arith.constant 0x7F800000 : f32
      sparsewave.compute {", ".join(f"%{name}" for name in storage)} into %out {regions} {{
        traversal = "{traversal}", block_size = 128 {", lanes = 8, chunk = 2" * is_tiled},
        arrays = [{", ".join(f'"{name}"' for name in storage)}]
      }} : {", ".join(f"!{name}" for name in storage)}, !out {identity}
      return
    }}"""
    with new_context():
        program = compile_function(
            parse(source), "f", list(given), target, {}, assembly=needs_assembly(chip)
        )
    launch(Request("f", operands, target), program=program, **given)
    return dense["out"]


@pytest.mark.parametrize("traversal", [*PER_ROW, "rowwise", "merge-path"])
def test_min_plus_with_an_epilogue_that_reads_the_output(traversal, chip):
    regions = f"""kind = "reduce" identity (%inf) {{
    {TERM}
      %distance = memref.load %x[%column] : !x
      %through = arith.addf %value, %distance : f32
      sparsewave.yield %through : f32
    }} combine {{
    ^bb0(%a: f32, %b: f32):
      %least = arith.minimumf %a, %b : f32
      sparsewave.yield %least : f32
    }} epilogue {{
    ^bb0(%row: index, %head: index, %f: index, %total: f32):
      %old = memref.load %out[%row] : !out
      %least = arith.minimumf %old, %total : f32
      sparsewave.yield %least : f32
    }}"""
    x, before = numbers(COLUMN_COUNT) + 10, numbers(len(LENGTHS)) + 9
    expected = before.copy()
    np.minimum.at(expected, ROWS, VALUES + x[COLUMNS])
    np.testing.assert_array_equal(run(regions, traversal, chip, ", f32", x=x, out=before), expected)


@pytest.mark.parametrize("traversal", [*PER_ROW, "chunks"])
def test_a_map_with_a_contraction(traversal, chip):
    """The term is not zero where the loads are, so lanes past the axis must be masked."""
    regions = f"""kind = "map" {{
    {TERM}
      %one = arith.constant 1.0 : f32
      %sum = sparsewave.contract %value {{
      ^bb0(%k: index):
        %left = memref.load %p[%row, %k] : !p
        %right = memref.load %q[%column, %k] : !q
        %gap = arith.subf %left, %right : f32
        %term = arith.maximumf %gap, %one : f32
        sparsewave.yield %term : f32
      }} : f32
      sparsewave.yield %sum : f32
    }}"""
    p, q = numbers(len(LENGTHS), 11), numbers(COLUMN_COUNT, 11)
    out = run(regions, traversal, chip, p=p, q=q, out=unwritten(len(COLUMNS)))
    np.testing.assert_array_equal(out, VALUES + np.maximum(p[ROWS] - q[COLUMNS], 1).sum(axis=1))


@pytest.mark.parametrize("traversal", [*PER_ROW, "rowwise", "merge-path"])
def test_a_softmax_whose_scores_would_overflow(traversal, chip):
    regions = f"""kind = "softmax" {{
    {TERM}
      %bias = memref.load %biases[%row] : !biases
      %score = arith.addf %value, %bias : f32
      %message = memref.load %x[%column, %f] : !x
      sparsewave.yield %score, %message : f32, f32
    }}"""
    x, biases = numbers(COLUMN_COUNT, 10), numbers(len(LENGTHS)) * 100
    weights = np.exp(VALUES.astype(np.float64))
    weights /= np.bincount(ROWS, weights)[ROWS]
    expected = np.zeros((len(LENGTHS), 10))
    np.add.at(expected, ROWS, weights[:, None] * x[COLUMNS])
    out = run(regions, traversal, chip, x=x, biases=biases, out=unwritten(*expected.shape))
    np.testing.assert_allclose(out, expected, atol=1e-5)
