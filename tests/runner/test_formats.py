"""linalg products over each encoding and type, against NumPy."""

import numpy as np
import pytest

from tests.support.host_programs import execute, lowered, printed_rows

CSR = "i : dense, j : compressed"
COO = "i : compressed(nonunique), j : singleton"
SOA = f"{COO}(soa)"
BSR = "i floordiv 3 : dense, j floordiv 3 : compressed, i mod 3 : dense, j mod 3 : dense"

# More than 127 columns and entries, so that 8-bit indices use their top bit. Sums stay exact.
SHAPE = (6, 210)
RANDOM = np.random.default_rng(0)
MATRIX = RANDOM.integers(1, 3, SHAPE) * (RANDOM.random(SHAPE) < 0.2)
MATRIX[2] = 0


def program(matrix, dense, levels, widths, element, dynamic):
    def tensor(array, encoding="", dynamic=False):
        sizes = "x".join("?" if dynamic else str(size) for size in array.shape)
        return f"tensor<{sizes}x{element}{encoding}>"

    def literal(array):
        return f"arith.constant dense<{array.astype(float).tolist()}> : {tensor(array)}"

    product = matrix @ dense
    A, B = tensor(matrix, ", #sparse", dynamic), tensor(dense, dynamic=dynamic)
    C, suffix = tensor(product, dynamic=dynamic), element.upper()
    wide = tensor(matrix, ", #wide", dynamic)
    return f"""
#sparse = #sparse_tensor.encoding<{{
  map = (i, j) -> ({levels}), posWidth = {widths[0]}, crdWidth = {widths[1]}
}}>
#wide = #sparse_tensor.encoding<{{ map = (i, j) -> ({levels}), crdWidth = {widths[1]} }}>
func.func private @printMemref{suffix}(tensor<*x{element}>) attributes {{llvm.emit_c_interface}}

func.func @product(%A: {A}, %B: {B}, %C: {C}) -> {C} {{
  %zero = arith.constant 0.0 : {element}
  %zeros = linalg.fill ins(%zero : {element}) outs(%C : {C}) -> {C}
  %result = linalg.{"matvec" if dense.ndim == 1 else "matmul"}
      ins(%A, %B : {A}, {B}) outs(%zeros : {C}) -> {C}
  return %result : {C}
}}

func.func @main() {{
  %entries = {literal(matrix)}
  // MLIR's insertion reads positions as signed, so past 127 in 8 bits it reads out of bounds.
  %wide = sparse_tensor.convert %entries : {tensor(matrix)} to {wide}
  %A = sparse_tensor.convert %wide : {wide} to {A}
  %dense = {literal(dense)}
  %B = tensor.cast %dense : {tensor(dense)} to {B}
  %stale = {literal(product + 1)}
  %C = tensor.cast %stale : {tensor(product)} to {C}
  %result = call @product(%A, %B, %C) : ({A}, {B}, {C}) -> {C}
  %unranked = tensor.cast %result : {C} to tensor<*x{element}>
  call @printMemref{suffix}(%unranked) : (tensor<*x{element}>) -> ()
  return
}}"""


@pytest.mark.parametrize(
    "levels, widths, element, dynamic, columns, options",
    [
        (CSR, (0, 0), "f64", True, (), ""),
        (CSR, (8, 8), "f32", False, (), "spmv-mapping=wave-per-position"),
        (CSR, (16, 8), "f16", False, (), "spmv-mapping=wave-per-row"),
        (CSR, (64, 64), "bf16", True, (2,), ""),
        (CSR, (8, 0), "f32", True, (3,), "spmm-mapping=thread-per-position"),
        (COO, (32, 8), "f32", True, (), ""),
        (SOA, (0, 32), "f32", False, (), ""),
        (BSR, (8, 8), "f64", False, (2,), ""),
    ],
)
def test_product(capfd, tmp_path, levels, widths, element, dynamic, columns, options):
    dense = np.random.default_rng(1).integers(-2, 3, (SHAPE[1], *columns))
    text = lowered(
        program(MATRIX, dense, levels, widths, element, dynamic), f"chip=gfx942 {options}"
    )
    assert "gpu.launch_func" in text
    status, output, errors = execute(capfd, tmp_path, text)
    assert (status, errors) == (0, "")
    printed = "".join(printed_rows(output)).replace(" ", "")
    assert printed == str((MATRIX @ dense).tolist()).replace(" ", "")


@pytest.mark.parametrize("levels", [CSR, COO])
def test_a_matrix_without_entries_gives_zeros(capfd, tmp_path, levels):
    text = program(np.zeros((2, 3)), np.ones(3), levels, (0, 0), "f32", False)
    assert printed_rows(execute(capfd, tmp_path, lowered(text)).output) == ["[0,  0]"]
