"""Each matrix unit's lowering, in the kernels of row windows, on arrays that plain loops pack."""

import re
from dataclasses import replace

import numpy as np
import pytest

from sparsewave.bundle.chips import Target
from sparsewave.bundle.elements import dtype_of
from sparsewave.bundle.formats.csr import MatrixTypes
from sparsewave.bundle.formats.windows import WindowKernel
from sparsewave.bundle.matrix_units import MFMA, MMA_SYNC
from sparsewave.compiler import CompileError, compile_request
from sparsewave.compiler.backends.amdgpu import matrices as amdgpu
from sparsewave.compiler.backends.nvptx import matrices as nvptx
from sparsewave.compiler.dialect.matrices import MatrixMultiply
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.lanes import Wave
from sparsewave.compiler.ir.builder.values import emit, fma
from sparsewave.compiler.pipelines import compilation
from sparsewave.runtime.formats import window_schedules
from sparsewave.runtime.formats.windows import WindowLayout
from sparsewave.runtime.operations import autograd, builtin, catalog
from tests.support import computations, reference_planner
from tests.support import window_cases as cases
from tests.support.handwritten import assemble
from tests.support.launch import launch

CAPACITY = 8


def attention_request(element, target, unit=None, height=64, width=64):
    kernel, types = WindowKernel(height, width, width, packed=False), MatrixTypes(element, "i32")
    return kernel.request(
        computations.attention(element), types, target, unit or target.matrix_unit
    )


def check_attention(request, program, element, height=64, size=1.0, odd=0.0):
    """`odd` is one element of the values: zero, or an infinity."""
    csr, dtype, (rows, columns) = cases.blocky(), dtype_of(element), cases.SHAPE
    packed = reference_planner.window_arrays(csr, WindowLayout(height, CAPACITY))
    arrays = {name: np.array(array, np.int64).astype(np.int32) for name, array in packed.items()}
    arrays |= {name: np.zeros(2**16, np.int32) for name in ("partials", "counters")}
    arrays |= {"offsets": csr.offsets, "columns": csr.columns}
    q, k = (cases.normal(dtype, count, 1, 24) for count in (rows, columns))
    k, v, out = (
        k * dtype.type(size),
        cases.normal(dtype, columns, 1, 32),
        np.zeros((rows, 1, 32), dtype),
    )
    v[3, 0, 5] = 0
    expected = cases.attention(csr, q, k, v, 0.3 / size)
    v[3, 0, 5] = odd
    operands = {"query": q, "key": k, "messages": v, "out": out, "capacity": CAPACITY}
    del arrays["order"], arrays["line_starts"]
    launch(request, None, program, **arrays, **operands, scale=0.3 / size, alpha=1.0, beta=0.0)
    expected[cases.dense(csr, 1)[:, 3] == 1, 0, 5] += odd
    cases.assert_close(out, expected, rounds_weights=True)


@pytest.mark.parametrize(
    "chip, element, instruction",
    [
        ("gfx90a", "f16", "v_mfma_f32_16x16x4f32"),
        ("gfx90a", "bf16", "v_mfma_f32_16x16x16bf16_1k"),
        ("gfx942", "f16", "v_mfma_f32_16x16x16_f16"),
        ("gfx1101", "bf16", "v_wmma_f32_16x16x16_bf16"),
        ("gfx1201", "f16", "v_wmma_f32_16x16x16_f16"),
        ("gfx1201", "bf16", "v_wmma_f32_16x16x16_bf16"),
    ],
)
def test_amd(chip, element, instruction):
    """The keys are subnormal in f16, which gfx90a's 16-bit instructions would take for zeros."""
    request = attention_request(element, Target.of(chip))
    program = compile_request(request, assembly=True)
    (kernel,) = program.kernels
    assert instruction in kernel.assembly
    assert kernel.resources.scratch_bytes == 0
    assert not re.findall(r"\bflat_(?:load|store)", kernel.assembly)
    check_attention(request, program, element, size=2**-16)


@pytest.mark.parametrize("chip", ["gfx90a", "gfx942", "gfx1101", "gfx1201"])
@pytest.mark.parametrize(
    "operation, element",
    [
        (builtin.spmm, "bf16"),
        (builtin.sddmm, "f16"),
        (builtin.attention, "f16"),
        (autograd.query_gradient, "bf16"),
        (autograd.key_value_gradient, "f16"),
    ],
    ids=lambda each: getattr(each, "name", each),
)
def test_the_default_kernel_with_the_most_registers_does_not_spill(operation, element, chip):
    """Each operation has the type in which it takes the most."""
    *_, workload = catalog.workloads(operation, element, "i32")
    schedules = window_schedules.windows_catalog(workload, target := Target.of(chip), False)
    [request] = max(schedules, key=lambda each: each.registers(workload)).requests(workload, target)
    assert compile_request(request).kernels[0].resources.scratch_bytes == 0


def test_matrix_products_are_optimised_even_at_level_0():
    request = attention_request("bf16", Target.of("gfx942"), height=16, width=32)
    programs = (compile_request(replace(request, options={"opt-level": n})) for n in (0, 1))
    at_0, at_1 = (program.kernels[0].code for program in programs)
    assert at_0 == at_1


@pytest.mark.parametrize("element", ["f16", "bf16"])
def test_nvidia_s_assembler_takes_the_kernel(element):
    request = attention_request(element, Target.of("sm_90"), width=32)
    (kernel,) = compile_request(request, assembly=True).kernels
    instruction = f"mma.sync.aligned.m16n8k16.row.col.f32.{element}.{element}.f32"
    assert kernel.assembly.count(instruction) == 16
    assemble(kernel.assembly)


def mma_sync_by_shuffles(element, a, b, c):
    """Computes m16n8k16 as the PTX ISA's "Matrix Fragments" section lays its operands out."""
    x = ir.Attribute.parse("#gpu<dim x>")
    wave = Wave(32, emit("gpu.thread_id", [], types.index(), dimension=x) % 32)
    group, in_group = wave.lane // 4, wave.lane % 4

    def element_of(registers, number, lane):
        word = wave.broadcast(registers[number // 2], lane) >> number % 2 * 16
        return word.to(types.integer(16)).bitcast(types.named(element)).to(c[0].type)

    d = list(c)
    for i, k in np.ndindex(4, 16):
        is_lower, column, holder = i >= 2, in_group * 2 + i % 2, k % 8 // 2
        of_a = element_of(a, k // 8 * 4 + is_lower * 2 + k % 2, group * 4 + holder)
        of_b = element_of(b, k // 8 * 2 + k % 2, column * 4 + holder)
        d[i] = fma(of_a, of_b, d[i])
    return d


def test_nvidia_s_layout_on_a_model_of_its_instruction(monkeypatch):
    """All but the instruction itself is NVIDIA's kernel, which runs here in waves of 32 on AMD."""
    monkeypatch.setattr(nvptx, "mma_sync", mma_sync_by_shuffles)
    monkeypatch.setattr(amdgpu, "_product", lambda op, target: nvptx.product(op))
    monkeypatch.setattr(MatrixMultiply, "require_unit_of", lambda op, target: None)
    request = attention_request("f16", Target.of("gfx1101"), MMA_SYNC, height=32, width=32)
    check_attention(request, compilation.compile_request(request), "f16", height=32, odd=np.inf)


def test_a_chip_refuses_another_s_unit():
    request = attention_request("f16", Target.of("gfx906"), MFMA, width=32)
    with pytest.raises(CompileError, match="needs the matrix unit mfma, which gfx906 wave64 does"):
        compile_request(request)


@pytest.mark.parametrize(
    "computation, message",
    [
        (computations.spmm("f32"), "all in f16 or all in bf16"),
        (computations.min_plus("f16"), "all in f16 or all in bf16"),
    ],
)
def test_the_traversal_refuses_other_computations(computation, message):
    element = computation.outputs[0].value.type
    kernel, target = WindowKernel(16, 32, 32, packed=False), Target.of("gfx942")
    with pytest.raises(CompileError, match=message):
        compile_request(kernel.request(computation, MatrixTypes(element, "i32"), target, MFMA))
