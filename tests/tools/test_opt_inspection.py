"""The flags of sparsewave-opt that show what it does: locations, dumps, times and dialects."""

import re

import pytest

from tests.support.bundles import spmm_program
from tests.support.run_lines import run_command

LOOP = """\
func.func @f(%p: index, %out: memref<?xindex>) {
  %q:2 = sparsewave.position_split
      %p by 2 : index
  sparsewave.position_for %p in %p to %p by 2 : index { ^bb0(%at: index, %step: index):
    memref.store %q#0, %out[%at] : memref<?xindex> loc("-":70:7)
  } loc("layer"("model.py":8:9))
  return
}
"""
PASSES = ["--cse", "--lower-sparsewave-position-space", "--canonicalize"]
TO_AMD = "--sparsewave-to-amdgpu-pipeline=chip=gfx1101"


def opt(text, *flags, status=0):
    ended, output, errors = run_command(["sparsewave-opt", *map(str, flags)], text.encode())
    assert ended == status, errors.decode()
    return output.decode(), errors.decode()


def location_of(name, printed):
    """Returns the location on the line where `name` first stands, with its aliases expanded."""
    aliases = dict(re.findall(r"^(#loc\d*) = loc\((.*)\)$", printed, re.MULTILINE))
    location = re.search(rf"{name}.* loc\((#loc\d*)\)$", printed, re.MULTILINE)[1]
    while "#loc" in location:
        location = re.sub(r"#loc\d*", lambda alias: aliases[alias[0]], location)
    return location


def dumps(errors):
    parts = re.split(r"// -----// IR Dump (.*) //----- //\n", errors)
    return list(zip(parts[1::2], parts[2::2], strict=True))


def test_locations_are_those_of_the_source():
    printed, _ = opt(
        f"module {{}}\n// -----\n{LOOP}", "--split-input-file", "--mlir-print-debuginfo"
    )
    printed = printed.partition("// -----")[2]
    assert location_of("sparsewave.position_split %arg0", printed) == '"<stdin>":4:10'
    assert location_of("return", printed) == '"<stdin>":9:3'
    assert location_of("memref.store", printed) == '"-":70:7'
    assert location_of("    }", printed) == '"layer"("model.py":8:9)'
    assert '%arg2: index loc("<stdin>":6:62)' in printed


@pytest.mark.parametrize("form", [[], ["--mlir-print-op-generic"]])
def test_locations_survive_a_round_trip(tmp_path, form):
    file = tmp_path / 'a "né" \\.mlir'
    file.write_text(LOOP)
    printed, _ = opt("", file, "--mlir-print-debuginfo", *form)
    assert opt(printed, "--mlir-print-debuginfo", *form)[0] == printed
    assert opt(printed) == opt(LOOP)


def test_a_pass_gives_its_operations_the_location_of_what_they_replace():
    printed, _ = opt(LOOP, *PASSES, "--mlir-print-debuginfo")
    assert location_of("%arg0, %c2", printed) == '"<stdin>":2:10'


def test_dumps_show_the_module_on_each_side_of_each_pass():
    output, errors = opt(LOOP, *PASSES, "--mlir-print-ir-before-all", "--mlir-print-ir-after-all")
    headings, modules = zip(*dumps(errors), strict=True)
    assert headings == tuple(f"{when} {p[2:]}" for p in PASSES for when in ("Before", "After"))
    assert ["sparsewave.position_for %" in module for module in modules] == [True] * 3 + [False] * 3
    assert modules[-1].strip() == output.strip()


def test_dumps_of_named_passes():
    ours = "lower-sparsewave-position-space"
    flags = [f"-mlir-print-ir-before={ours},cse", "--mlir-print-ir-after", "cse"]
    _, errors = opt(LOOP, *PASSES, *flags, "--mlir-print-ir-after=inline", "--mlir-print-debuginfo")
    assert [h for h, _ in dumps(errors)] == ["Before cse", "After cse", f"Before {ours}"]
    assert location_of("position_split", dumps(errors)[0][1]) == '"<stdin>":2:10'


def test_dumps_reach_into_pipelines_and_passes():
    tensors = "func.func @g(%t: tensor<2xf32>) { return }"
    names = ["sparsification-and-bufferization", "convert-sparsewave-to-gpu", "require-outlined"]
    _, errors = opt(spmm_program() + tensors, TO_AMD, f"--mlir-print-ir-after={','.join(names)}")
    assert [heading for heading, _ in dumps(errors)] == [f"After {name}" for name in names]


def test_the_dump_before_a_failing_pass_and_its_time_are_shown():
    flags = ["--transform-interpreter", "--mlir-print-ir-before-all", "--mlir-print-ir-after-all"]
    _, errors = opt(LOOP, *flags, "--mlir-timing", status=1)
    assert [heading for heading, _ in dumps(errors)] == ["Before transform-interpreter"]
    assert "%)  transform-interpreter" in errors


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("no-such-pass", "'no-such-pass' does not refer to a registered pass"),
        ("sparsewave-amdgpu-pipeline", "is a pipeline; name one of its passes"),
        ("cse,", "'' is not the name of a pass"),
        ("cse{", "'cse{' is not the name of a pass"),
    ],
)
def test_a_dump_needs_the_name_of_a_pass(name, message):
    assert message in opt(LOOP, f"--mlir-print-ir-before={name}", status=1)[1]


def test_timing():
    output, errors = opt(LOOP, *PASSES, "--mlir-timing")
    assert output == opt(LOOP, *PASSES)[0]
    assert "... Execution time report ..." in errors
    *rows, total = re.findall(r"([\d.]+) \( *[\d.]+%\)  (.*)", errors)
    assert [name for _, name in rows] == ["Parser", *(p[2:] for p in PASSES), "Output", "Rest"]
    assert sum(float(seconds) for seconds, _ in rows) == pytest.approx(float(total[0]), abs=1e-3)


def test_timing_indents_the_passes_that_a_pass_runs():
    _, errors = opt("func.func @g(%t: tensor<2xf32>) { return }", TO_AMD, "--mlir-timing")
    assert "%)    sparsification-and-bufferization\n" in errors
    assert "%)  convert-sparsewave-to-gpu\n" in errors


def test_show_dialects_reads_no_input():
    heading, _, listed = opt("not MLIR", "--show-dialects")[0].strip().partition(": ")
    dialects = listed.split(",")
    assert heading == "Available Dialects"
    assert dialects == sorted(dialects)
    assert {"acc", "builtin", "sparse_tensor", "sparsewave", "xegpu"} <= set(dialects)
