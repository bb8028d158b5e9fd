import subprocess
import sys
import time

import pytest

from sparsewave.compiler.dialect.syntax.preparse import MAX_DEPTH
from sparsewave.compiler.ir.options import help_of, options_of
from sparsewave.compiler.pipelines.registry import registered
from tests.support.bundles import spmm_program
from tests.support.run_lines import run_command

FOLDABLE = """\
func.func @f() -> index {
  %one = arith.constant 1 : index
  %two = arith.addi %one, %one : index
  return %two : index
}
"""
INVALID = """\
func.func @f(%p: index) {
  %q:2 = sparsewave.position_split %p by 0 : index
  return
}
"""


def opt(text, *flags):
    data = text if isinstance(text, bytes) else text.encode()
    status, output, errors = run_command(["sparsewave-opt", *map(str, flags)], data)
    return status, output.decode(), errors.decode()


def failure(text, *flags):
    status, _, errors = opt(text, *flags)
    assert status == 1
    return errors


def test_error_shows_place_line_and_caret(tmp_path):
    file = tmp_path / "in.mlir"
    file.write_text(INVALID)
    assert failure("", file) == (
        f"{file}:2:10: error: 'sparsewave.position_split' op "
        "'factor' must be at least 1, but is 0\n"
        "  %q:2 = sparsewave.position_split %p by 0 : index\n"
        "         ^\n"
    )


@pytest.mark.parametrize(
    ("body", "culprit"),
    [
        ("sparsewave.position_for %missing in %p to %p by 2 : index {}", "%missing"),
        ("sparsewave.position_for %p in %p to %p\n by 2 : index { ^b: wrong.op }", "wrong.op"),
        ("%q:2 = sparsewave.position_split %p by 2 {a = 'b'} : index", "'b'"),
        ('%q:2 = sparsewave.position_split %p by 2 {a = "é"} : index wrong.op', "wrong.op"),
        ("%q:2 = sparsewave.position_split\n%p\nby 2\n: index\n  wrong.op", "wrong.op"),
        ("%r = sparsewave.csr_row_at_position %p at %p\n : memref<?xwrong>", "wrong>"),
        ("%q:2 = sparsewave.position_split %p by 99999999999999999999 : index", "9999"),
    ],
)
def test_columns_survive_translation(body, culprit):
    text = f"func.func @f(%p: index) {{\n{body}\nreturn\n}}"
    before = text[: text.index(culprit)].split("\n")
    place = failure(text).partition(": error")[0]
    # MLIR blames a missing item on the end of the token before it.
    columns = (len(before[-1]) + 1, len(before[-1].rstrip()) + 1)
    assert place in [f"<stdin>:{len(before)}:{column}" for column in columns]


@pytest.mark.parametrize(
    "flags",
    [
        ["--canonicalize"],
        ["-canonicalize=max-iterations=3 top-down=false", "-cse", "-"],
        ["--pass-pipeline=builtin.module(func.func(canonicalize{max-iterations=3}), cse)"],
        ["-pass-pipeline", "any(canonicalize)"],
        ["--affine-loop-tile", "--canonicalize"],
    ],
)
def test_upstream_passes(flags):
    assert "arith.constant 2" in opt(FOLDABLE, *flags)[1]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--no-such-pass"], "'no-such-pass' does not refer to a registered pass"),
        (["--cse=wrong=1"], "cse: no such option wrong"),
        (["--pass-pipeline=cse"], "wrapped in 'builtin.module(...)'"),
        (["--pass-pipeline=builtin.module(cse"], "missing ')'"),
        (["--pass-pipeline=builtin.module(cse)", "--cse"], "cannot be used with a pass flag"),
        (["missing.mlir"], "missing.mlir: No such file"),
    ],
)
def test_bad_command_line(flags, message):
    assert message in failure("", *flags)


def test_failing_upstream_pass_is_located():
    text = "func.func @f(%m: memref<?xf32>) -> memref<?xf32> {\n  return %m : memref<?xf32>\n}"
    errors = failure(text, "--transform-interpreter")
    assert errors.startswith("<stdin>:1:1: error: could not find a nested named sequence")


def test_split_input_keeps_line_numbers_and_goes_on():
    status, output, errors = opt(f"{INVALID}// -----\n" * 2 + FOLDABLE, "-split-input-file")
    assert status == 1
    assert "<stdin>:2:10:" in errors
    assert "<stdin>:7:10:" in errors
    assert output.count("// -----") == 2
    assert "@f()" in output


@pytest.mark.parametrize(
    ("line", "comment", "complaint"),
    [
        (1, "expected-error @below {{at least 1}}\n// expected-error@below {{is 0}}", "produced"),
        (1, "expected-error @below {{at least 1}}", None),
        (2, "expected-error@above{{at least 1}}", None),
        (2, "expected-error-re @-1 {{at least {{[0-9]+}}, but}}", None),
        (1, "expected-error @+1 {{at least [0-9]}}", "unexpected error"),
        (1, "expected-error @+2 {{at least 1}}", 'expected error "at least 1" was not produced'),
        (1, "expected-warning @+1 {{at least 1}}", "unexpected error"),
        (1, "expected-error-re @+1 {{a {{(}} b}}", "invalid regular expression"),
    ],
)
def test_verify_diagnostics(line, comment, complaint):
    lines = INVALID.splitlines()
    lines.insert(line, f"// {comment}")
    status, _, errors = opt("\n".join(lines), "--verify-diagnostics")
    assert status == bool(complaint)
    assert complaint in errors if complaint else not errors


def test_dumps():
    flags = ["--cse", "--affine-loop-tile", "--dump-pass-pipeline", "--mlir-print-ir-after-all"]
    errors = opt(FOLDABLE, *flags)[2]
    assert "builtin.module(cse,func.func(affine-loop-tile))" in errors
    assert "IR Dump After cse" in errors
    assert errors.count("func.func @f") == 2


def test_help_lists_every_pass():
    output = opt("", "-help")[1]
    assert all(f"--{name}\n" in output for name in registered())
    assert "chip=<string>" in output


def test_help_lists_upstream_passes_that_exist():
    listed = opt("", "--help")[1].partition("upstream passes (")[2].split("\n")[1:]
    assert "  --canonicalize" in listed
    assert [flag for flag in filter(None, listed) if opt("", flag.strip())[0]] == []


def test_every_option_is_explained():
    declared = [(d, option) for d in registered().values() for option in options_of(d).values()]
    assert [(d.name, option.name) for d, option in declared if not help_of(d, option)] == []


def test_a_switch_takes_a_truth_value():
    assert '"func.func"' in opt(FOLDABLE, "-mlir-print-op-generic=true")[1]
    assert "func.func @f" in opt(FOLDABLE, "--mlir-print-op-generic=0")[1]
    assert opt(FOLDABLE, "--mlir-print-op-generic=maybe")[0] == 2


def test_unregistered_dialects_need_the_flag():
    assert '"other.op"' in opt('"other.op"() : () -> ()', "--allow-unregistered-dialect")[1]


def test_output_file_is_whole_or_untouched(tmp_path):
    file = tmp_path / "out.mlir"
    assert opt(FOLDABLE, "-o", file) == (0, "", "")
    written = file.read_text()
    failure(f"module {{}}\n// -----\n{INVALID}", "--split-input-file", f"-o={file}")
    assert "@f()" in written
    assert file.read_text() == written


@pytest.mark.parametrize(
    "data",
    [
        b"\xef\xbb\xbf" + FOLDABLE.encode(),
        FOLDABLE.replace("\n", "\r\n").encode(),
        b"// caf\xe9 \x00\n" + FOLDABLE.encode(),
    ],
)
def test_encodings_that_are_read(data):
    assert opt(data) == opt(FOLDABLE)


@pytest.mark.parametrize(
    ("data", "start"),
    [
        (b'\nmodule attributes {a.b = "\xe9"} {}', "2:26: error: the input is not UTF-8"),
        ("module {}".encode("utf-16"), "1:1: error: the input is not UTF-8"),
        (b"module {\x00}", "1:9: error: the input is not UTF-8 text: found byte 0x00"),
    ],
)
def test_encodings_that_are_refused(data, start):
    assert failure(data).startswith(f"<stdin>:{start}")


@pytest.mark.parametrize(
    "text",
    [
        "module {" * 20_000,
        "#a = " + "[" * 20_000 + "]" * 20_000,
        "#a = affine_map<(d0) -> (" + "-" * 50_000 + "d0)>",
        "#a0 = [1]\n" + "".join(f"#a{n + 1} = [#a{n}]\n" for n in range(1000)),
    ],
    ids=["regions", "arrays", "affine", "aliases"],
)
def test_deep_nesting_is_refused(text):
    assert f"deeper than the limit of {MAX_DEPTH}" in failure(text)


def test_a_printed_pipeline_gives_the_same_output():
    flag = "--sparsewave-to-amdgpu-pipeline=chip=gfx942 spmm-mapping=wave-per-row-tile opt-level=1"
    status, output, dump = opt(spmm_program(), "--cse", flag, "--dump-pass-pipeline")
    assert (status, output.count("gpu.binary")) == (0, 1)
    assert opt(spmm_program(), "--pass-pipeline", dump.splitlines()[-1]) == (0, output, "")


def test_nesting_up_to_the_limit():
    loop = (
        "sparsewave.position_for %p in %p to %p by 1 : index {{ ^b(%i{0}: index, %j{0}: index):\n"
    )
    loops = MAX_DEPTH - 2
    text = "func.func @f(%p: index) {" + "".join(map(loop.format, range(loops))) + "}" * loops
    assert opt(text + "return }")[1].count("position_for") == loops


def test_every_prefix_of_a_file_gets_a_located_error():
    text = 'func.func @f(%p: index) { sparsewave.position_parallel %p mapping = "wave" {} {a = [1]}'
    text += ' "sparsewave.yield"(%p) <{a}> : (index) -> () bufferization.to_tensor %p : memref<f32>'
    for end in range(1, len(text), 3):
        assert failure(text[:end]).startswith("<stdin>:1:")


def test_five_thousand_operations():
    split = "%q{0}:2 = sparsewave.position_split %p by 2 : index\n"
    text = "func.func @f(%p: index) {" + "".join(map(split.format, range(5000))) + "return }"
    start = time.process_time()
    assert opt(text)[1].count("position_split") == 5000
    assert time.process_time() - start < 10


def test_second_name_as_a_process():
    command = [sys.executable, "-m", "sparsewave.tools.pytorch_opt"]
    done = subprocess.run(command, input=INVALID, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert done.stderr.startswith("<stdin>:2:10: error:")
