"""The computations on the language page give the results that it says, on the emulator."""

import re
from pathlib import Path

import numpy as np
import scipy.special

from sparsewave.bundle.chips import Target
from sparsewave.bundle.elements import element_of
from sparsewave.bundle.request import Operand, Request
from sparsewave.compiler.dialect.syntax import parse
from sparsewave.compiler.ir.context import new_context
from sparsewave.compiler.pipelines.compilation import compile_function
from sparsewave.runtime.emulator import needs_assembly
from tests.support.launch import launch

PAGE = Path(__file__).parents[2] / "docs/reference/language.md"
CHIP = "gfx1101"
PATTERN = {"offsets": np.int32([0, 0, 1, 3]), "columns": np.int32([0, 0, 1])}


def run(symbol, **arrays):
    """Runs the page's function `symbol` on `arrays`, which are in the order of its arguments."""
    aliases, *examples = re.findall(r"```mlir\n(.*?)```", PAGE.read_text(), flags=re.DOTALL)
    [example] = (text for text in examples if f"@{symbol}(" in text)
    target, assembly = Target.of(CHIP), needs_assembly(CHIP)
    with new_context():
        module = parse(aliases + example)
        program = compile_function(module, symbol, list(arrays), target, {}, assembly=assembly)
    operands = (Operand(name, element_of(a.dtype), (None,) * a.ndim) for name, a in arrays.items())
    launch(Request(symbol, tuple(operands), target), program=program, **arrays)


def test_a_step_of_shortest_paths():
    y = np.full(3, np.nan, np.float32)
    run("relax", **PATTERN, values=np.float32([2, 9, 1]), x=np.float32([0, 4, np.inf]), y=y)
    assert y.tolist() == [0, 2, 5]


def test_attention():
    q, k, v = np.random.default_rng(0).standard_normal((3, 3, 5), np.float32)
    out = np.full_like(v, np.nan)
    run("attend", **PATTERN, q=q, k=k, v=v, out=out)
    expected = [np.zeros(5), v[0], scipy.special.softmax(k[:2] @ q[2]) @ v[:2]]
    np.testing.assert_allclose(out, expected, atol=1e-5)
