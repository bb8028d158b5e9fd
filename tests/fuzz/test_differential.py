"""The differential fuzzer's short mode: machine code against float64, in every family."""

import pytest
from hypothesis import given, note

from sparsewave.runtime.kernels.source import PACK_VARIABLE, KernelSource
from tests.fuzz import long, running, strategies
from tests.fuzz.recipes import Recipe, Sample
from tests.fuzz.settings import seeded
from tests.support import trials


@pytest.mark.parametrize(
    "family", strategies.FAMILIES, ids=lambda family: "planned-" * family[1] + family[0]
)
def test_machine_code_agrees_with_float64(family):
    @seeded(3 * strategies.WEIGHTS.get(family, 1))
    @given(strategies.recipes(family, strategies.EMULATED_CHIPS, cases=4))
    def agrees(recipe):
        note(recipe.to_json())
        source = running.kernel_source()
        for sample in recipe.samples:
            running.check(recipe, sample, source)

    agrees()


def test_unoptimised_code_needs_no_dynamic_stack():
    """On MLIR 24, a size that is read inside a loop could overrun the kernel's scratch."""
    sample = Sample([(9, 3)], width=100)
    recipe = Recipe("spmm", True, "gfx1150", 32, "f32", "i32", options={"opt-level": 0})
    running.check(recipe, sample, running.kernel_source())


def test_vectors_of_f16_compile_at_level_0():
    """LLVM 24 fails an assertion on this kernel unless it is optimised."""
    options, attributes = {"opt-level": 0}, {"candidate": 7, "scale": 10_000}
    recipe = Recipe("spmm", True, "gfx1102", 64, "f16", "i32", "dynamic", options, attributes)
    sample = Sample([(2, 4), (0, 1), (4, 1), (0, 8)], spare_columns=400, width=8)
    running.check(recipe, sample, running.kernel_source())


def test_a_plan_runs_without_a_disassembler(monkeypatch):
    monkeypatch.setattr(running, "needs_assembly", lambda chip: True)
    monkeypatch.setattr("sparsewave.runtime.emulator.module.disassemble", None)
    recipe = Recipe("spmv", True, "gfx1102", 64, "f32", "i32")
    running.check(recipe, Sample([(9, 3)]), KernelSource([], None, running.compile_drawn))


def test_exported_cases_run_from_their_pack_alone(tmp_path, monkeypatch, capsys):
    assert long.main(["--recipes=4", "--cases=2", f"--export={tmp_path}"]) == 0
    monkeypatch.setenv(PACK_VARIABLE, str(tmp_path / "kernels.pack"))
    assert long.main([f"--replay={tmp_path / 'cases.jsonl'}"]) == 0
    assert "8 cases, 0 different kernels compiled, 0 failures" in capsys.readouterr().err


def test_a_failure_is_printed_as_a_case_that_fails_again(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(trials, "launch", lambda *_, **__: None)
    assert long.main(["--recipes=1", "--only=coo_spmv"]) == 1
    (tmp_path / "failed.jsonl").write_text(capsys.readouterr().out)
    assert long.main([f"--replay={tmp_path / 'failed.jsonl'}"]) == 1
    monkeypatch.undo()
    assert long.main([f"--replay={tmp_path / 'failed.jsonl'}"]) == 0
