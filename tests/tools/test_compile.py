"""sparsewave-compile, as far as it needs none of the SPIR-V tools."""

import io
import re
import sys
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from sparsewave.bundle import spirv
from sparsewave.bundle.code_object import read_code_object
from sparsewave.compiler.backends.amdgpu.linking import find_lld
from sparsewave.compiler.dialect.syntax import parse
from sparsewave.compiler.ir.context import new_context
from sparsewave.compiler.pipelines import manager
from sparsewave.compiler.pipelines.programs import binaries_in
from tests.support.driver import AMD, NVIDIA, SPIRV, SPMV, SPMV_LINE, Driver
from tests.support.spirv import lines_of

TO_AMD = "sparsewave-to-amdgpu-pipeline{triple=amdgcn-amd-amdhsa chip=gfx942"
TO_PTX = "sparsewave-to-nvptx-pipeline{triple=nvptx64-nvidia-cuda chip=sm_90"
TO_SPIRV = "sparsewave-to-spirv-pipeline{triple=spirv64-unknown-unknown"


@pytest.fixture
def driver(tmp_path, monkeypatch, capfd):
    return Driver(tmp_path, monkeypatch, capfd)


@pytest.fixture
def no_tools(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))


STEPS = {
    f"{AMD} src/k.mlir": [f"{TO_AMD}}} src/k.mlir -o a.out"],
    f"{AMD} k.mlir l.mlir -o both.hsaco": [f"{TO_AMD}}} k.mlir l.mlir -o both.hsaco"],
    "src/k.mlir -c -target amdgcn-amd-amdhsa l.mlir -mcpu=gfx942": [
        f"{TO_AMD}}} src/k.mlir -o k.o",
        f"{TO_AMD}}} l.mlir -o l.o",
    ],
    f"{AMD} -S -O0 -g k.mlir": [
        f"{TO_AMD} opt-level=0 line-information=true binary-format=isa}} k.mlir -o k.s"
    ],
    f"{AMD} -emit-llvm -O1 -O3 k.mlir": [
        f"{TO_AMD} opt-level=3 binary-format=llvm}} k.mlir -o k.bc"
    ],
    f"{AMD} -S -emit-llvm k.mlir": [
        f"{TO_AMD} binary-format=llvm}} k.mlir -o TMP/k.bc",
        "llvm-dis TMP/k.bc -o k.ll",
    ],
    f"{AMD} -c --spmv-mapping wave-per-row --spmv-block-size=128 k.mlir": [
        f"{TO_AMD} spmv-mapping=wave-per-row spmv-block-size=128}} k.mlir -o k.o"
    ],
    f"{NVIDIA} k.mlir": [f"{TO_PTX}}} k.mlir -o a.out"],
    f"{NVIDIA} -c k.mlir": [f"{TO_PTX}}} k.mlir -o k.o"],
    f"{NVIDIA} -S k.mlir": [f"{TO_PTX} binary-format=isa}} k.mlir -o k.s"],
    f"{NVIDIA} -c -emit-llvm k.mlir": [f"{TO_PTX} binary-format=llvm}} k.mlir -o k.bc"],
    f"{SPIRV} -c k.mlir l.bc": [f"{TO_SPIRV}}} k.mlir -o k.spv", "llvm-spirv l.bc -o l.spv"],
    "--target=spirv32-unknown-unknown -c k.mlir": [
        "sparsewave-to-spirv-pipeline{triple=spirv32-unknown-unknown} k.mlir -o k.spv"
    ],
    f"{SPIRV} -S k.mlir l.spv": [
        f"{TO_SPIRV}}} k.mlir -o TMP/k.spv",
        "spirv-dis TMP/k.spv -o k.spt",
        "spirv-dis l.spv -o l.spt",
    ],
    f"{SPIRV} k.mlir l.bc m.spv": [
        f"{TO_SPIRV}}} k.mlir -o TMP/k.spv",
        "llvm-spirv l.bc -o TMP/l.spv",
        "spirv-link TMP/k.spv TMP/l.spv m.spv -o a.spvbin",
    ],
    f"{SPIRV} k.spv -Xspirv-link --allow-partial-linkage -Xspirv-link=--verify-ids": [
        "spirv-link --allow-partial-linkage --verify-ids k.spv -o a.spvbin"
    ],
    "-target spirv-unknown-unknown -Xspirv-link --create-library --allow-partial-linkage k.spv": [
        "spirv-link --create-library --allow-partial-linkage k.spv -o a.spv"
    ],
    "-target spirv-unknown-unknown -S k.spv": ["spirv-dis k.spv -o k.spt"],
    f"{SPIRV} k.spv --create-library": ["spirv-link --create-library k.spv -o a.spv"],
    f"{SPIRV} k.spv -Xspirv-link --create-library": ["spirv-link --create-library k.spv -o a.spv"],
    f"{SPIRV} -c k.bc -Xspirv-trans --spirv-max-version=1.0": [
        "llvm-spirv --spirv-max-version=1.0 k.bc -o k.spv"
    ],
    f"{SPIRV} -emit-llvm k.spv": ["llvm-spirv -r k.spv -o k.bc"],
    f"{SPIRV} -emit-llvm k.mlir": [
        f"{TO_SPIRV}}} k.mlir -o TMP/k.spv",
        "llvm-spirv -r TMP/k.spv -o k.bc",
    ],
    f"{SPIRV} --save-temps ./-k.bc": [
        "llvm-spirv ./-k.bc -o k.spv",
        "spirv-link k.spv -o a.spvbin",
    ],
    f"{SPIRV} --save-temps k.mlir k.spv": [
        f"{TO_SPIRV}}} k.mlir -o k-1.spv (keeping k.kernels.mlir k.lowered.mlir)",
        "spirv-link k-1.spv k.spv -o a.spvbin",
    ],
}


@pytest.mark.usefixtures("no_tools")
@pytest.mark.parametrize("arguments", STEPS)
def test_steps_and_default_names(driver, arguments):
    before = set(Path().iterdir())
    assert driver.run(f"-### {arguments}").splitlines() == STEPS[arguments]
    assert set(Path().iterdir()) == before


def stand_in(path, script=""):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(f"#!/bin/sh\n{script}\n")
    Path(path).chmod(0o755)
    return Path(path).absolute()


@pytest.mark.parametrize(
    "flags, translator, linker",
    [
        ("--spirv-path all", "all/llvm-spirv-19", "all/spirv-link"),
        ("--spirv-path all --spirv-link-path own", "all/llvm-spirv-19", "own/spirv-link"),
        ("--spirv-path=all --spirv-trans-path=own/translate", "own/translate", "all/spirv-link"),
    ],
)
def test_where_the_tools_are_taken_from(driver, flags, translator, linker):
    for path in ("all/llvm-spirv-19", "all/spirv-link", "own/spirv-link", "own/translate"):
        stand_in(path)
    programs = [step.split()[0] for step in driver.run(f"-### {SPIRV} k.bc {flags}").splitlines()]
    assert programs == [str(Path(path).absolute()) for path in (translator, linker)]


@pytest.mark.usefixtures("no_tools")
@pytest.mark.parametrize(
    "arguments, tool, place, flag",
    [
        ("", "spirv-link", "beside Python or on the PATH", "--spirv-link-path or --spirv-path"),
        ("--spirv-path=.", "spirv-link", "at .", "--spirv-link-path or --spirv-path"),
        ("-S --spirv-path=nowhere", "spirv-dis", "at nowhere", "--spirv-path"),
        ("-emit-llvm --spirv-trans-path=x", "llvm-spirv", "at x", "--spirv-trans-path"),
    ],
)
def test_a_missing_tool_is_named_with_its_place_and_flag(driver, arguments, tool, place, flag):
    message = driver.fails(f"{SPIRV} spmv.mlir {arguments}")
    assert f"found no {tool} {place};" in message
    assert f"with {flag}" in message


def test_a_failing_tool_is_quoted(driver):
    stand_in("tools/spirv-link", "echo unresolved >&2; exit 3")
    message = driver.fails(f"{SPIRV} spmv.mlir --spirv-path tools")
    assert message == "sparsewave-compile: error: spirv-link failed with status 3\nunresolved\n"


def test_a_failing_tool_leaves_the_output_as_it_was(driver):
    stand_in("tools/llvm-spirv", ': > "$3"; exit 1')
    for name in ("k.bc", "k.spv"):
        Path(name).write_text("earlier")
    driver.fails(f"{SPIRV} -c k.bc --spirv-path tools")
    assert Path("k.spv").read_text() == "earlier"


def test_the_linker_gets_modules_of_one_version_and_no_new_flag(driver):
    stand_in("tools/spirv-link", 'cp "$1" first && cp "$2" "$4"')
    driver.run(f"{SPIRV} -c spmv.mlir")
    driver.run(f"{SPIRV} -c other.mlir --chip spirv-subgroups --spmv-mapping wave-per-row")
    driver.run(f"{SPIRV} spmv.spv other.spv --spirv-path tools")
    old, new, given = (Path(name).read_bytes() for name in ("spmv.spv", "other.spv", "first"))
    assert old != given == old[:4] + new[4:8] + old[8:]


def test_a_loop_of_links_is_reported(driver):
    Path("loop.mlir").symlink_to("loop.mlir")
    assert "loop.mlir: Too many levels" in driver.fails(f"{AMD} loop.mlir")


@pytest.mark.parametrize("target, name", [(NVIDIA, "a.b"), (NVIDIA, "a b"), (AMD, "a-b")])
def test_a_name_that_assembly_cannot_spell_is_refused(driver, target, name):
    Path("k.mlir").write_text(SPMV.replace("@spmv", f'@"{name}"'))
    expected = f"k.mlir:{SPMV_LINE}:3: error: cannot name device code '{name}_kernel'"
    assert driver.fails(f"{target} k.mlir").startswith(expected)


@pytest.mark.parametrize(
    "arguments, reason",
    [
        ("--target amdgcn-amd-amdhsa spmv.mlir", "needs a chip; name it with --chip"),
        (f"{SPIRV} -c --chip gfx942 spmv.mlir", "unknown chip 'gfx942'"),
        (f"{AMD} k.spv", "cannot read 'k.spv': amdgcn-amd-amdhsa takes .mlir, .mlirbc files"),
        (f"{AMD} absent.mlir", "absent.mlir: No such file"),
        (f"{AMD} -c spmv.mlir other.mlir -o k.o", "-o cannot name the outputs of several"),
        (f"{AMD} -c spmv.mlir src/spmv.mlir", "'spmv.o' would overwrite"),
        (f"{AMD} spmv.mlir -o ./spmv.mlir", "'./spmv.mlir' would overwrite"),
        (f"{AMD} spmv.mlir --create-library", "--create-library is for SPIR-V"),
        (f"{AMD} spmv.mlir --spmv-block-size=big", "must be an integer, but is 'big'"),
        (f"{AMD} spmv.mlir spmv.mlir", "defines 'spmv_kernel' a second time"),
        (f"{AMD} empty.mlir", "empty.mlir has no kernel"),
        ("-target spirv-unknown-unknown -c spmv.mlir", "compile 'spmv.mlir' for spirv64"),
        (f"{SPIRV} -c k.spv", "nothing to do: 'k.spv' is a .spv file already"),
        (f"{SPIRV} -c spmv.mlir --wavefront-size=64", "wavefront-size on spirv must be 32"),
    ],
)
def test_bad_use_is_refused_and_writes_nothing(driver, arguments, reason):
    Path("empty.mlir").touch()
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert reason in driver.fails(arguments)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_function_in_a_nested_module_is_refused(driver):
    Path("k.mlir").write_text(SPMV.replace("func.func", "module {} module { func.func") + "}")
    assert re.match(f"k.mlir:{SPMV_LINE}:3: .* nested module", driver.fails(f"{AMD} k.mlir"))


def test_an_error_points_into_the_source(driver):
    Path("bad.mlir").write_text(SPMV.replace("%x, %y", "%x, %z"))
    first, line, caret = driver.fails(f"{SPIRV} -c bad.mlir").splitlines()
    assert first.startswith(f"bad.mlir:{SPMV_LINE}:")
    assert line[len(caret) - 1 :].startswith("%z")


@pytest.mark.parametrize(
    "flags, options",
    [("", ""), ("-O3 --spmv-mapping=block-per-row", "opt-level=3 spmv-mapping=block-per-row")],
)
def test_amd_code_object_is_the_pipelines_byte_for_byte(driver, flags, options):
    driver.run(f"{AMD} -c spmv.mlir {flags}")
    with new_context():
        module = parse(SPMV)
        manager.run([f"sparsewave-to-amdgpu-pipeline{{chip=gfx942 {options}}}"], module)
        assert [Path("spmv.o").read_bytes()] == list(binaries_in(module).values())


def test_one_code_object_holds_the_kernels_of_all_inputs(driver):
    driver.run(f"{AMD} spmv.mlir other.mlir --spmv-mapping=thread-per-position")
    code_object = read_code_object(Path("a.out").read_bytes())
    for name in ("spmv", "other"):
        sizes = [code_object.kernel(f"{name}_kernel{end}").kernarg_size for end in ("", "_0")]
        assert sizes[0] < sizes[1]  # The first only clears the output.


def test_each_function_numbers_its_own_kernels(driver):
    Path("both.mlir").write_text(SPMV + SPMV[SPMV.index("func.func") :].replace("@spmv", "@other"))
    driver.run(f"{NVIDIA} both.mlir --spmv-mapping=thread-per-position")
    names = re.findall(r"\.entry (\w+)", Path("a.out").read_text())
    assert names == ["spmv_kernel", "spmv_kernel_0", "other_kernel", "other_kernel_0"]


def test_each_input_keeps_its_own_private_function(driver):
    for name, operation in (("a", "addf"), ("b", "mulf")):
        Path(f"{name}.mlir").write_text(f"""gpu.module @{name} {{
          func.func private @helper(%v: f32) -> f32 {{
            %w = arith.{operation} %v, %v : f32
            return %w : f32
          }}
          gpu.func @{name}(%x: memref<f32>) kernel {{
            %v = memref.load %x[] : memref<f32>
            %w = func.call @helper(%v) : (f32) -> f32
            memref.store %w, %x[] : memref<f32>
            gpu.return
          }}
        }}""")
    driver.run(f"{NVIDIA} a.mlir b.mlir")
    _, first, second = Path("a.out").read_text().split(".entry")
    found = [re.search(r"(add|mul)[.\w]*\.f32", kernel)[1] for kernel in (first, second)]
    assert found == ["add", "mul"]


@pytest.mark.parametrize("kind, copies", [("constant", 1), ("", 2)])
def test_inputs_share_equal_private_constants_but_not_variables(driver, kind, copies):
    for name in "ab":
        Path(f"{name}.mlir").write_text(f"""gpu.module @{name} {{
          memref.global "private" {kind} @table : memref<2xf32> = dense<1.0>
          gpu.func @{name}() kernel {{ gpu.return }}
        }}""")
    driver.run(f"{NVIDIA} a.mlir b.mlir --save-temps")
    assert Path("a.kernels.mlir").read_text().count("memref.global") == copies


def test_two_kernels_may_call_one_function(driver):
    launch = """gpu.launch blocks(%a, %b, %c) in (%d = %1, %e = %1, %f = %1)
                           threads(%g, %h, %i) in (%j = %1, %k = %1, %l = %1) {
      %v = func.call @next(%g) : (index) -> index
      memref.store %v, %x[] : memref<index>
      gpu.terminator
    }"""
    Path("k.mlir").write_text(f"""func.func @next(%v: index) -> index {{ return %v : index }}
    func.func @f(%x: memref<index>, %1: index) {{ {launch} {launch} return }}""")
    driver.run(f"{NVIDIA} k.mlir")
    assert Path("a.out").read_text().count(".entry") == 2


def test_a_name_that_is_not_utf_8_is_refused(driver):
    Path("k.mlir").write_text(SPMV.replace("@spmv", r'@"t\FF"'))
    assert driver.fails(f"{AMD} k.mlir").startswith("k.mlir:3:11: error: a symbol's name must be")


def test_a_written_kernel_is_never_renamed(driver):
    for name in "ab":
        kernel = "gpu.func @k() kernel { gpu.return }"
        Path(f"{name}.mlir").write_text(f"gpu.module @{name} {{ {kernel} }}")
    assert "defines 'k' a second time" in driver.fails(f"{NVIDIA} a.mlir b.mlir")


@pytest.mark.parametrize("target", [AMD, NVIDIA])
def test_assembly_points_into_the_source_with_g(driver, target):
    driver.run(f"{target} -S spmv.mlir -o plain.s")
    driver.run(f"{target} -S spmv.mlir -g")
    words = [line.split() for line in Path("spmv.s").read_text().splitlines()]
    assert [line[-1] for line in words if line[:1] == [".file"]] == ['"spmv.mlir"']
    assert {int(line[2]) for line in words if line[:1] == [".loc"]} - {0} == {SPMV_LINE}
    assert ".loc" not in Path("plain.s").read_text()


def test_a_code_object_has_a_line_table_with_g_or_is_refused(driver):
    if find_lld("") is None:
        assert "drops line information; install a recent ld.lld" in driver.fails(
            f"{AMD} -g spmv.mlir"
        )
        return
    driver.run(f"{AMD} -g spmv.mlir")
    dwarf = ELFFile(io.BytesIO(Path("a.out").read_bytes())).get_dwarf_info()
    table = dwarf.line_program_for_CU(next(dwarf.iter_CUs()))
    assert b"spmv.mlir" in [file.name for file in table["file_entry"]]
    assert SPMV_LINE in {entry.state.line for entry in table.get_entries() if entry.state}


def test_spirv_points_into_the_source_with_g(driver):
    driver.run(f"{SPIRV} -c spmv.mlir -o plain.spv")
    driver.run(f"{SPIRV} -c spmv.mlir -g")
    assert lines_of(Path("spmv.spv").read_bytes()) == {("spmv.mlir", SPMV_LINE, 3)}
    assert not lines_of(Path("plain.spv").read_bytes())


@pytest.mark.parametrize("bits", [32, 64])
def test_the_triple_sets_the_width_of_index(driver, bits):
    driver.run(f"--target spirv{bits}-unknown-unknown -c spmv.mlir")
    descriptor = [None, None, *[bits // 8] * 3]
    sizes = spirv.parameter_sizes(Path("spmv.spv").read_bytes(), "spmv_kernel")
    assert sizes == [*descriptor * 5, bits // 8]


def test_bitcode_and_the_kept_stages(driver):
    driver.run(f"{NVIDIA} -emit-llvm spmv.mlir --save-temps")
    assert Path("spmv.bc").read_bytes().startswith(b"BC\xc0\xde")
    assert "gpu.func @spmv_kernel" in Path("spmv.kernels.mlir").read_text()
    assert "llvm.func @spmv_kernel" in Path("spmv.lowered.mlir").read_text()
