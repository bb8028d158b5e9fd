"""Entry points, libraries, and each way in which a run ends with a message."""

import ctypes.util

import pytest

from tests.conftest import find_gpu
from tests.support.host_programs import execute, lowered

KERNEL = """
memref.global "private" constant @constant : memref<4xf32> = dense<1.0>

func.func @main() {{
  %c1 = arith.constant 1 : index
  %at = arith.constant {at} : index
  %one = arith.constant 1.0 : f32
  %buffer = {buffer} : memref<4xf32>
  %unranked = memref.cast %buffer : memref<4xf32> to memref<*xf32>
  {register}
  vector.print %one : f32
  gpu.launch blocks(%i, %j, %k) in (%x = %c1, %y = %c1, %z = %c1)
             threads(%l, %m, %n) in (%u = %c1, %v = %c1, %w = %c1) {{
    memref.store %one, %buffer[%at] : memref<4xf32>
    gpu.terminator
  }}
  %stored = memref.load %buffer[%at] : memref<4xf32>
  vector.print %stored : f32
  return
}}
"""
REGISTER = "gpu.host_register %unranked : memref<*xf32>"


def kernel(at=3, buffer="memref.alloc()", register=REGISTER):
    return KERNEL.format(at=at, buffer=buffer, register=register)


def returning(type, value):
    return f"""llvm.func @answer() -> {type} {{
      %0 = llvm.mlir.constant({value} : {type}) : {type}
      llvm.return %0 : {type}
    }}"""


def calling(declaration, body):
    return f"llvm.func {declaration}\nllvm.func @main() {{\n{body}\nllvm.return\n}}"


@pytest.fixture
def run(capfd, tmp_path):
    return lambda text, *flags: execute(capfd, tmp_path, text, *flags)


@pytest.fixture
def fails(run):
    def check(message, text, *flags):
        status, output, errors = run(text, *flags)
        assert status == 1
        assert message in errors
        assert "Traceback" not in errors
        return output

    return check


def test_the_kernel_of_these_tests_runs(run):
    assert run(lowered(kernel())) == (0, "1\n1\n", "")


@pytest.mark.parametrize(
    "program, message",
    [
        (kernel(at=4), "at offset 16 of the nearest, which has 16 bytes"),
        (kernel(register=""), "only what was given to gpu.host_register"),
        (kernel(register=f"{REGISTER}\n{REGISTER.replace('_', '_un')}"), "outside every buffer"),
        (kernel(buffer="memref.get_global @constant"), "in the read-only buffer"),
    ],
    ids=["past the end", "unregistered", "no longer registered", "constant"],
)
def test_a_device_fault_ends_the_program_at_once(fails, program, message):
    assert fails(message, lowered(program)) == "1\n"


@pytest.mark.parametrize(
    "options, flags, message",
    [
        ("chip=gfx1101", ["--chip=gfx942"], "holds code for gfx1101, but emulator:gfx942 is a"),
        ("chip=gfx1101", ["--device=tpu"], "unknown device 'tpu'"),
        ("chip=gfx1101 binary-format=isa", [], "neither an AMD code object nor PTX"),
        ("chip=gfx1101 binary-format=none", [], "is not lowered to the LLVM dialect"),
        ("chip=gfx1101 lower-host=false", [], "is not lowered to the LLVM dialect"),
    ],
)
def test_code_that_the_device_cannot_run_is_refused_before_it_starts(
    fails, options, flags, message
):
    assert fails(message, lowered(kernel(), options), *flags) == ""


def test_auto_falls_to_an_emulator_of_the_programs_chip(run):
    if find_gpu():
        pytest.skip("this machine has a GPU")
    status, output, errors = run(lowered(kernel(), "chip=gfx90a"), "--device=auto")
    assert (status, output) == (0, "1\n1\n")
    assert "warning: no GPU was found; running on emulator:gfx90a" in errors


def test_the_emulator_refuses_ptx(fails):
    ptx = lowered(kernel(), "chip=sm_90", "sparsewave-to-nvptx-pipeline")
    fails("holds code for sm_90, but emulator:gfx1101 is a gfx1101", ptx)


@pytest.mark.parametrize(
    "program, flags, message",
    [
        ("func.func @main() { return }", [], "mlir:1:1: error: 'func.func' op is not lowered"),
        ("gpu.module @kernels {}", [], "mlir:1:1: error: 'gpu.module' op is not compiled"),
        ("llvm.func @main(", [], "mlir:1:"),
        ("", [], "there is no entry point 'main'; the program's functions: none"),
        (returning("i32", 1), [], "no entry point 'main'; the program's functions: answer"),
        ("llvm.func @main(%n: i32) { llvm.return }", [], "'main' must take nothing"),
        (returning("f64", 1.0), ["-e", "answer"], "return void or i32 or i64 or f32, but"),
        (returning("i32", 1), ["-e=answer", "--entry-point-result=f32"], "return f32, but"),
        (
            calling("@absent()", "llvm.call @absent() : () -> ()"),
            [],
            "mlir:3:1: error: unknown symbol 'absent'",
        ),
        (
            calling("@printMemrefF32()", "llvm.call @printMemrefF32() : () -> ()"),
            [],
            "'printMemrefF32' takes 2 arguments once lowered, but gets 0",
        ),
        (calling("@unused()", ""), ["--shared-libs=/absent/libmine.so"], "/absent/libmine.so"),
        (calling("@abort()", "llvm.call @abort() : () -> ()"), [], "died of SIGABRT"),
        (
            calling(
                "@unused()",
                "%0 = llvm.mlir.zero : !llvm.ptr\n%1 = llvm.load volatile %0 : !llvm.ptr -> i8",
            ),
            [],
            "died of SIGSEGV",
        ),
    ],
)
def test_a_bad_program_gets_a_message(fails, program, flags, message):
    fails(message, program, *flags)


@pytest.mark.parametrize(
    "type, value, printed",
    [("i32", -7, "-7"), ("i64", 2**40, 2**40), ("f32", 42.0, "4.200000e+01")],
)
def test_a_result_is_printed(run, type, value, printed):
    for flags in ([], [f"--entry-point-result={type}"]):
        assert run(returning(type, value), "-e", "answer", *flags) == (0, f"{printed}\n", "")


def test_the_status_given_to_exit_is_kept(run):
    body = "%0 = llvm.mlir.constant(3 : i32) : i32\nllvm.call @exit(%0) : (i32) -> ()"
    assert run(calling("@exit(i32)", body)) == (3, "", "")


def test_a_shared_library_supplies_symbols(run, fails):
    if (library := ctypes.util.find_library("resolv")) is None:
        pytest.skip("the C library has no separate resolver")
    program = """llvm.func @ns_get16(!llvm.ptr) -> i32
    llvm.mlir.global constant @bytes("\\01\\02")
    llvm.func @main() -> i32 {
      %0 = llvm.mlir.addressof @bytes : !llvm.ptr
      %1 = llvm.call @ns_get16(%0) : (!llvm.ptr) -> i32
      llvm.return %1 : i32
    }"""
    fails("unknown symbol 'ns_get16'", program)
    assert run(program, f"--shared-libs=libmlir_cuda_runtime.so,{library}") == (0, "258\n", "")
