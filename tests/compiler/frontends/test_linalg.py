"""What the pipelines and the tools do with linalg input, besides computing it."""

import re

import pytest

from sparsewave.compiler.frontends.linalg.support import KERNEL_MATH
from tests.support.run_lines import run_command

TYPES = """
!csr = tensor<4x4xf32, #sparse_tensor.encoding<{map = (i, j) -> (i : dense, j : compressed)}>>
!v = tensor<4xf32>
!m = tensor<4x4xf32>
"""
PRODUCTS = f"""{TYPES}
func.func @products(%A: !csr, %x: !v, %y: !v, %B: !m) -> (!v, !v, !m) {{
  %zeros = arith.constant dense<0.0> : !v
  %0 = linalg.matvec ins(%A, %x : !csr, !v) outs(%zeros : !v) -> !v
  %1 = linalg.matvec ins(%A, %x : !csr, !v) outs(%y : !v) -> !v
  %2 = linalg.matmul ins(%A, %B : !csr, !m) outs(%B : !m) -> !m
  return %0, %1, %2 : !v, !v, !m
}}"""
SQUARE = """
func.func @square(%A: !csr, %C: !m) -> !m {
  %0 = linalg.matmul ins(%A, %A : !csr, !csr) outs(%C : !m) -> !m
  return %0 : !m
}"""


@pytest.mark.parametrize(
    "options, traversals",
    [
        ("", ["auto", "auto", "auto"]),
        ("spmv-mapping=thread-per-row", ["thread-per-row", "thread-per-row", "auto"]),
        ("spmv-mapping=wave-per-position", ["wave-per-position", "wave-per-row", "auto"]),
        ("spmm-mapping=wave-per-row-tile", ["auto", "auto", "wave-per-row"]),
    ],
)
def test_a_mapping_option_replaces_auto(options, traversals):
    pipeline = f"--sparsewave-to-amdgpu-pipeline=chip=gfx1101 binary-format=none {options}"
    words = ["sparsewave-opt", pipeline, "--mlir-print-ir-after-all"]
    status, _, dumps = run_command(words, PRODUCTS.encode())
    [mapped] = [each for each in dumps.decode().split("IR Dump") if "After apply-mappings" in each]
    assert status == 0
    assert re.findall(r'traversal = "([\w-]+)"', mapped) == traversals


def test_the_back_end_builds_all_math_that_is_kept_off_the_host():
    operands = {"copysign": 2, "powf": 2, "fma": 3}
    lines, total = ["%i = arith.fptosi %a : f32 to i32"], "%sum"
    for name in KERNEL_MATH.split():
        if name == "absi" or name.startswith("ct"):
            lines += [f"%{name}_ = math.{name} %i : i32"]
            lines += [f"%{name} = arith.sitofp %{name}_ : i32 to f32"]
        else:
            lines += [f"%{name} = math.{name} {', '.join(['%a'] * operands.get(name, 1))} : f32"]
        lines += [f"%to_{name} = arith.addf {total}, %{name} : f32"]
        total = f"%to_{name}"
    text = f"""{TYPES}
    func.func @all(%A: !csr, %y: !v) -> !v {{
      %0 = linalg.reduce ins(%A : !csr) outs(%y : !v) dimensions = [1] (%a: f32, %sum: f32) {{
        {" ".join(lines)}
        linalg.yield {total} : f32
      }}
      return %0 : !v
    }}"""
    words = ["sparsewave-opt", "--sparsewave-to-amdgpu-pipeline=chip=gfx942"]
    status, output, errors = run_command(words, text.encode())
    assert (status, errors) == (0, b"")
    assert b"gpu.launch_func" in output


def test_sparsewave_compile_names_each_function_that_it_leaves_out(tmp_path):
    source = tmp_path / "two.mlir"
    source.write_text(PRODUCTS + SQUARE)
    words = ["sparsewave-compile", source, "--target=nvptx64-nvidia-cuda", "--chip=sm_90", "-o-"]
    status, output, errors = run_command(words)
    assert status == 0
    assert b"products_kernel" in output
    assert re.findall(r"two.mlir:(\d+):\d+: (.*?),", errors.decode()) == [
        ("14", "'linalg.matmul' op runs on the host"),
        ("13", "@square launches no kernel"),
    ]

    status, _, errors = run_command([*words, "--host-fallback=error"])
    assert status == 1
    assert b"two.mlir:14:8: error: 'linalg.matmul' op cannot become a kernel" in errors
