import enum
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Literal

import pytest

from sparsewave.bundle.errors import InputError
from sparsewave.compiler.dialect.positions import PositionFor, PositionSplit
from sparsewave.compiler.dialect.syntax import parse, print_module
from sparsewave.compiler.ir.builder.values import constant
from sparsewave.compiler.ir.context import new_context
from sparsewave.compiler.ir.diagnostics import CompileError
from sparsewave.compiler.ir.operations import before, replace
from sparsewave.compiler.ir.options import help_of, options_of
from sparsewave.compiler.ir.passes import Pass, Pipeline
from sparsewave.compiler.pipelines import manager, text
from sparsewave.compiler.pipelines.instrumentation import instrumented

LOOP = """\
func.func @f(%n: index, %out: memref<?xindex>) {
  sparsewave.position_for %n in %n to %n by 2 : index {
  ^bb0(%position: index, %step: index):
    %sum = arith.addi %position, %step : index
    scf.execute_region {
      memref.store %sum, %out[%position] : memref<?xindex>
      scf.yield
    }
  }
  return
}
"""


class Colour(enum.Enum):
    DARK_RED = "dark-red"


@dataclass(frozen=True, kw_only=True)
class Options(Pipeline):
    name = "options"

    chip: str
    """Which
    chip."""
    block_size: int = 256
    wave_size: Literal[32, 64] | None = None
    colour: Colour = Colour.DARK_RED
    fast: bool = False

    def steps(self):
        return [InlineOnce(), "canonicalize"]


@dataclass(frozen=True, kw_only=True)
class InlineOnce(Pass):
    name = "inline-once"
    nests = True

    factor: int = 1

    def run(self, module):
        for loop in PositionFor.find_in(module):
            with before(loop.handle):
                loop.body.inline(constant(3), constant(4))
                PositionSplit.build(position=loop.worker, factor=self.factor)
            replace(loop.handle)


@pytest.fixture(autouse=True)
def context(monkeypatch):
    monkeypatch.setattr(text, "registered", lambda: {"options": Options, "inline-once": InlineOnce})
    with new_context():
        yield


def test_options_are_typed_and_round_trip():
    (entry,) = text.parse_pipeline('options{chip="a, b" wave-size=64 fast colour=dark-red}')
    assert entry.step == Options(chip="a, b", wave_size=64, fast=True)
    entries = [entry, *text.parse_pipeline("func.func(cse, inline-once), options{chip=+a,+b}")]
    assert text.parse_anchored_pipeline(text.spell_pipeline(entries)) == entries
    assert help_of(Options, options_of(Options)["chip"]) == "Which chip."


@pytest.mark.parametrize(
    ("pipeline", "message"),
    [
        ("options", "options: option 'chip' is required"),
        ("options{chip}", "option 'chip' needs a value"),
        ("options{chip=a size=1}", "no such option 'size'; the options are chip, block-size"),
        ("options{chip=a block-size=1_0}", "'block-size' must be an integer, but is '1_0'"),
        ("options{chip=a wave-size=16}", "must be one of 32, 64, but is '16'"),
        ("options{chip=a fast=maybe}", "must be true or false"),
        ("options{chip='a}", "unbalanced '"),
        ("options{chip=a}{}", "cannot read"),
        ("func.func(options{chip=a})", "'options' runs on a 'builtin.module', not in 'func.func'"),
        ("a(" * 100 + ")" * 100, "nests deeper"),
    ],
)
def test_bad_pipeline(pipeline, message):
    with pytest.raises(InputError, match=message):
        manager.check([pipeline])


@pytest.mark.parametrize("pipeline", ["options{chip=a}", "func.func(inline-once, canonicalize)"])
def test_our_passes_mix_with_upstream_ones(pipeline):
    module, names = parse(LOOP), []
    with instrumented(lambda name, _: nullcontext(names.append(name))):
        manager.run([pipeline], module)
    assert names == ["inline-once", "canonicalize"]
    assert "memref.store %c7, %arg1[%c3]" in print_module(module)
    assert "sparsewave" not in print_module(module)


def test_a_pass_that_breaks_a_rule_is_caught_where_the_source_is():
    module = parse(LOOP, "first.mlir")
    parse(LOOP, "second.mlir")
    with pytest.raises(CompileError, match=r"^first.mlir:2:3: error: .* must be at least 1"):
        manager.run([InlineOnce(factor=0)], module)
    assert '"sparsewave.position_split"' in print_module(module)
