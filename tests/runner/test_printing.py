"""The print functions, against fixed text and against MLIR's own library."""

import ctypes
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from sparsewave.compiler.ir.bindings import c_runner_utils
from sparsewave.runner import runner_utils
from sparsewave.runner.process import LIBC
from tests.support.host_programs import execute, lowered, printed_rows

MLIR_LIBRARY = Path(c_runner_utils()).with_name("libmlir_runner_utils.so")
AWKWARD = [1.5, 0, -0.0, np.inf, -np.inf, np.nan, -np.nan, 1e-5, 123456.7, 1234567, 1 / 3, 65]


def arrays(dtype):
    with np.errstate(all="ignore"):
        flat = np.array(AWKWARD if dtype.kind not in "iu" else range(-4, 8)).astype(dtype)
    cube = flat.reshape(2, 3, 2)
    return [
        flat,
        flat[:1],
        flat[1::3],
        flat.reshape(3, 4).T,
        cube,
        cube[:, :1],
        flat[:1].reshape(()),
    ]


def descriptor(array):
    strides = [stride // array.itemsize for stride in array.strides]
    fields = [0, array.ctypes.data - 2 * array.itemsize, 2, *array.shape, *strides]
    return (ctypes.c_int64 * len(fields))(*fields)


@pytest.mark.skipif(not MLIR_LIBRARY.exists(), reason="this toolchain has no runner_utils")
@pytest.mark.parametrize("suffix", runner_utils.ELEMENTS)
def test_every_element_type_prints_as_in_mlir(capfdbinary, suffix):
    library, ours = ctypes.CDLL(MLIR_LIBRARY), runner_utils.callbacks()
    for array in arrays(runner_utils.ELEMENTS[suffix]):
        fields = descriptor(array)
        unranked = (ctypes.c_int64 * 2)(array.ndim, ctypes.addressof(fields))
        forms = {"": unranked, "Shape": unranked, f"{array.ndim}d": fields}
        for form, argument in forms.items():
            name = f"_mlir_ciface_printMemref{form}{suffix}"
            if form and not hasattr(library, name):
                continue
            library[name](argument)
            LIBC.fflush(None)
            expected = capfdbinary.readouterr().out
            ours[name].function(ctypes.addressof(argument))
            LIBC.fflush(None)
            assert capfdbinary.readouterr().out == expected != b""


PROGRAM = """
memref.global "private" constant @a : memref<3xf32> = dense<[1.5, 0.0, 0xFF800000]>
memref.global "private" constant @b : memref<3xf32> = dense<[1.5, 0.5, 0xFF800000]>
memref.global "private" constant @counts : memref<2x2xi32> = dense<[[1, -2], [3, 4]]>
func.func private @printMemrefF32(memref<*xf32>)
func.func private @printMemrefI32(memref<*xi32>) attributes {llvm.emit_c_interface}
func.func private @verifyMemRefF32(memref<*xf32>, memref<*xf32>) -> i64
func.func private @printF32(f32)
func.func private @printNewline()

func.func @main() {
  %a = memref.get_global @a : memref<3xf32>
  %any_a = memref.cast %a : memref<3xf32> to memref<*xf32>
  call @printMemrefF32(%any_a) : (memref<*xf32>) -> ()

  %quarter = arith.constant 0.25 : f32
  call @printF32(%quarter) : (f32) -> ()
  call @printNewline() : () -> ()
  vector.print str "text\\n"

  %counts = memref.get_global @counts : memref<2x2xi32>
  %turned = memref.transpose %counts (i, j) -> (j, i)
      : memref<2x2xi32> to memref<2x2xi32, strided<[1, 2]>>
  %copy = memref.alloc() : memref<2x2xi32>
  memref.copy %turned, %copy : memref<2x2xi32, strided<[1, 2]>> to memref<2x2xi32>
  %any_copy = memref.cast %copy : memref<2x2xi32> to memref<*xi32>
  call @printMemrefI32(%any_copy) : (memref<*xi32>) -> ()

  %empty = memref.alloc() : memref<0xf32>
  %any_empty = memref.cast %empty : memref<0xf32> to memref<*xf32>
  call @printMemrefF32(%any_empty) : (memref<*xf32>) -> ()

  %b = memref.get_global @b : memref<3xf32>
  %any_b = memref.cast %b : memref<3xf32> to memref<*xf32>
  %differing = call @verifyMemRefF32(%any_a, %any_b) : (memref<*xf32>, memref<*xf32>) -> i64
  vector.print %differing : i64
  return
}
"""


def test_memrefs_and_the_c_utilities_print_in_order(capfd, tmp_path):
    status, output, _ = execute(capfd, tmp_path, lowered(PROGRAM))
    assert status == 0
    rows = ["[1.5,  0,  -inf]", "0.25", "text", "[[1,   3],", " [-2,   4]]", "[]", "2"]
    assert [row for row in printed_rows(output) if row] == rows


def test_an_output_that_cannot_be_written_is_an_error():
    command = [sys.executable, "-m", "sparsewave.tools.exec", "--device=emulator"]
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(
            command, input=lowered(PROGRAM), stdout=full, stderr=subprocess.PIPE, text=True
        )
    assert done.returncode == 1
    assert done.stderr == "sparsewave-exec: error: cannot write the program's output\n"
