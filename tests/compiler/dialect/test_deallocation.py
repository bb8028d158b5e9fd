"""The dialect through `--buffer-deallocation-pipeline`, and the programs that come of it."""

import re
from pathlib import Path

import pytest

from tests.support.host_programs import EXAMPLES, execute, lowered, printed_rows, promised_rows
from tests.support.run_lines import run_command

PIPELINE = "--buffer-deallocation-pipeline"

# y = A A A x, with a new buffer for each product, and then the least A[i, j] + y[j] of each row.
POWERS = """
!i = memref<3xi32>
!f = memref<3xf32>
!v = memref<2xf32>
memref.global "private" constant @offsets : !i = dense<[0, 2, 3]>
memref.global "private" constant @columns : !i = dense<[0, 1, 0]>
memref.global "private" constant @values : !f = dense<[1.0, 2.0, 3.0]>
memref.global "private" constant @start : !v = dense<1.0>

func.func private @new_vector() -> !v {
  %vector = memref.alloc() : !v
  %unranked = memref.cast %vector : !v to memref<*xf32>
  gpu.host_register %unranked : memref<*xf32>
  return %vector : !v
}

func.func @main() {
  %offsets = memref.get_global @offsets : !i
  %columns = memref.get_global @columns : !i
  %values = memref.get_global @values : !f
  %start = memref.get_global @start : !v
  %0 = memref.cast %offsets : !i to memref<*xi32>
  %1 = memref.cast %columns : !i to memref<*xi32>
  %2 = memref.cast %values : !f to memref<*xf32>
  %3 = memref.cast %start : !v to memref<*xf32>
  gpu.host_register %0 : memref<*xi32>
  gpu.host_register %1 : memref<*xi32>
  gpu.host_register %2 : memref<*xf32>
  gpu.host_register %3 : memref<*xf32>
  %c0 = arith.constant 0 : index
  %c3 = arith.constant 3 : index
  %inf = arith.constant 0x7F800000 : f32
  %c1 = arith.constant 1 : index
  %y = scf.for %round = %c0 to %c3 step %c1 iter_args(%x = %start) -> !v {
    %product = func.call @new_vector() : () -> !v
    sparsewave.spmv %offsets, %columns, %values, %x, %product : !i, !i, !f, !v, !v
    scf.yield %product : !v
  }
  %first = memref.load %y[%c0] : !v
  %is_finite = arith.cmpf olt, %first, %inf : f32
  cf.cond_br %is_finite, ^relax, ^end

^relax:  // Only the region uses %y here, and must keep it alive.
  %next = call @new_vector() : () -> !v
  sparsewave.compute %offsets, %columns, %values into %next kind = "reduce" identity (%inf) {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index, %value: f32):
    %distance = memref.load %y[%column] : !v
    %sum = arith.addf %value, %distance : f32
    sparsewave.yield %sum : f32
  } combine {
  ^bb0(%a: f32, %b: f32):
    %least = arith.minimumf %a, %b : f32
    sparsewave.yield %least : f32
  } : !i, !i, !f, !v, f32
  %result = memref.cast %next : !v to memref<*xf32>
  call @printMemrefF32(%result) : (memref<*xf32>) -> ()
  return

^end:
  return
}

func.func private @printMemrefF32(memref<*xf32>)
"""
BUFFER_IN_A_REGION = """
func.func @main() {
  %c0 = arith.constant 0 : index
  %c3 = arith.constant 3 : index
  sparsewave.position_for %c0 in %c0 to %c3 by 4 : index {
  ^bb0(%position: index, %step: index):
    %cell = memref.alloc() : memref<1xf32>
    %number = arith.index_cast %position : index to i32
    %value = arith.sitofp %number : i32 to f32
    memref.store %value, %cell[%c0] : memref<1xf32>
    %shown = memref.cast %cell : memref<1xf32> to memref<*xf32>
    func.call @printMemrefF32(%shown) : (memref<*xf32>) -> ()
  }
  return
}

func.func private @printMemrefF32(memref<*xf32>)
"""
# The kernel needs the offsets of every row, which the compiler keeps in a buffer of its own.
DCSR_PRODUCT = """
#dcsr = #sparse_tensor.encoding<{ map = (i, j) -> (i : compressed, j : compressed) }>
!A = tensor<2x2xf32, #dcsr>
!v = tensor<2xf32>
!pair = tensor<2xindex>

func.func @main() {
  %row_range = arith.constant dense<[0, 1]> : !pair
  %rows = arith.constant dense<1> : tensor<1xindex>
  %offsets = arith.constant dense<[0, 2]> : !pair
  %x = arith.constant dense<[1.0, 4.0]> : !v
  %values = arith.constant dense<[8.0, 3.0]> : !v
  %A = sparse_tensor.assemble (%row_range, %rows, %offsets, %row_range), %values
      : (!pair, tensor<1xindex>, !pair, !pair), !v to !A
  %y = linalg.matvec ins(%A, %x : !A, !v) outs(%x : !v) -> !v
  %result = tensor.cast %y : !v to tensor<*xf32>
  call @printMemrefF32(%result) : (tensor<*xf32>) -> ()
  return
}

func.func private @printMemrefF32(tensor<*xf32> {bufferization.access = "read"})
"""

GLOBAL_IN_A_TERM = """
memref.global "private" constant @weights : memref<4xf32> = dense<[1.0, 2.0, 3.0, 4.0]>
func.func @f(%offsets: memref<?xi32>, %columns: memref<?xi32>, %out: memref<?xf32>) {
  sparsewave.compute %offsets, %columns into %out kind = "map" {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index):
    %weights = memref.get_global @weights : memref<4xf32>
    %weight = memref.load %weights[%column] : memref<4xf32>
    sparsewave.yield %weight : f32
  } : memref<?xi32>, memref<?xi32>, memref<?xf32>
  return
}
"""
# These print the address of each buffer: as it is when allocated, and negated when freed.
TRACERS = """
llvm.func @printI64(i64)
llvm.func @printNewline()
llvm.func @trace(%pointer: !llvm.ptr, %sign: i64) {
  %address = llvm.ptrtoint %pointer : !llvm.ptr to i64
  %signed = llvm.mul %address, %sign : i64
  llvm.call @printI64(%signed) : (i64) -> ()
  llvm.call @printNewline() : () -> ()
  llvm.return
}
llvm.func @traced_malloc(%size: i64) -> !llvm.ptr {
  %pointer = llvm.call @malloc(%size) : (i64) -> !llvm.ptr
  %sign = llvm.mlir.constant(1 : i64) : i64
  llvm.call @trace(%pointer, %sign) : (!llvm.ptr, i64) -> ()
  llvm.return %pointer : !llvm.ptr
}
llvm.func @traced_free(%pointer: !llvm.ptr) {
  %sign = llvm.mlir.constant(-1 : i64) : i64
  llvm.call @trace(%pointer, %sign) : (!llvm.ptr, i64) -> ()
  llvm.call @free(%pointer) : (!llvm.ptr) -> ()
  llvm.return
}
"""


def opt(text, *flags):
    status, output, errors = run_command(["sparsewave-opt", *flags], text.encode())
    assert status == 0, errors.decode()
    return output.decode()


@pytest.fixture
def run_without_leaks(capfd, tmp_path):
    """Gives a function that runs a program, checks its heap, and returns what it printed."""

    def run(text):
        traced = re.sub(r"llvm.call @(malloc|free)\(", r"llvm.call @traced_\1(", lowered(text))
        outcome = execute(capfd, tmp_path, traced.rstrip().removesuffix("}") + TRACERS + "}")
        assert outcome.status == 0, outcome.errors
        rows = printed_rows(outcome.output)
        events = [int(row) for row in rows if re.fullmatch(r"-?\d+", row)]
        allocated, freed = [e for e in events if e > 0], [-e for e in events if e < 0]
        assert allocated
        assert sorted(freed) == sorted(allocated)
        return [row for row in rows if row.startswith("[")]

    return run


@pytest.mark.parametrize("name", ["operations.mlir", "compute.mlir"])
def test_every_operation_comes_out_as_it_went_in(name):
    text = Path(__file__).with_name(name).read_text()
    assert opt(text, PIPELINE) == opt(text, "--canonicalize", "--cse", "--canonicalize")


@pytest.mark.parametrize(
    "flags",
    [
        [PIPELINE],
        [f"{PIPELINE}=private-function-dynamic-ownership"],
        ["--pass-pipeline=builtin.module(func.func(ownership-based-buffer-deallocation))"],
        ["--generalize-sparsewave-named-ops", PIPELINE],
        ["--decompose-position-spmv", "--schedule-sparsewave-position", PIPELINE],
        ["--convert-sparsewave-to-gpu=mapping=block-per-row", PIPELINE],
        ["--sparsewave-to-amdgpu-pipeline=chip=gfx1101 lower-host=false", PIPELINE],
        [
            "--convert-sparsewave-to-gpu=mapping=block-per-row",
            "--gpu-kernel-outlining",
            PIPELINE,
        ],
    ],
    ids=" ".join,
)
def test_each_buffer_is_freed_once_after_its_last_use(run_without_leaks, flags):
    assert run_without_leaks(opt(POWERS, *flags)) == ["[28,  30]"]


def test_a_buffer_in_a_region_is_freed_there(run_without_leaks):
    program = opt(BUFFER_IN_A_REGION, PIPELINE, "--lower-sparsewave-position-space")
    assert run_without_leaks(program) == ["[0]", "[1]", "[2]"]


def test_the_scratch_of_a_linalg_operation_is_freed_once(run_without_leaks):
    program = opt(DCSR_PRODUCT, "--lower-sparsewave-tensors", PIPELINE)
    assert run_without_leaks(program) == ["[1,  24]"]


def test_a_term_gets_no_deallocation():
    output = opt(GLOBAL_IN_A_TERM, "--ownership-based-buffer-deallocation")
    term = output[output.index("sparsewave.compute") : output.index("sparsewave.yield")]
    assert "memref.get_global" in term
    assert "dealloc" not in term


def test_a_device_view_is_not_freed(run_without_leaks):
    [softmax] = [path for path in EXAMPLES if path.stem == "softmax"]
    program = opt(softmax.read_text(), "--inline", PIPELINE)
    assert run_without_leaks(program) == promised_rows(softmax)


def test_a_device_view_that_outlives_its_block_is_refused():
    [softmax] = [path for path in EXAMPLES if path.stem == "softmax"]
    status, _, errors = run_command(["sparsewave-opt", str(softmax), PIPELINE])
    assert status == 1
    assert re.match(r".*softmax.mlir:\d+:\d+: error: .* device view that leaves", errors.decode())
