"""From a request to a program."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from sparsewave.bundle.chips import Target
from sparsewave.bundle.formats.tiles import TileKernel
from sparsewave.bundle.pack import Pack, encode_pack
from sparsewave.bundle.request import Operand, Request, scalar
from sparsewave.compiler import CompileError, compile_request
from sparsewave.runtime import emulator
from sparsewave.runtime.operations import builtin, catalog
from tests.support.launch import launch

AMD, NVIDIA = Target.of("gfx1101"), Target.of("sm_90")
STRUCTURE = (Operand("offsets", "i32"), Operand("columns", "i32"), Operand("values", "f32"))
SPMV = Request("spmv", (*STRUCTURE, Operand("x", "f32"), Operand("y", "f32")), AMD)
SCALE = """^bb0(%values: f32, %factor: f32):
  %scaled = arith.mulf %values, %factor : f32
  sparsewave.yield %scaled : f32"""


def axpby(target):
    source, destination = Operand("source", "f32", strides=(None,)), Operand("destination", "f32")
    return Request(
        "axpby", (scalar("alpha", "f32"), source, scalar("beta", "f32"), destination), target
    )


@pytest.mark.parametrize("target", [AMD, NVIDIA], ids=str)
def test_a_kernel_takes_pointers_and_only_the_extents_that_it_uses(target, capfd):
    (kernel,) = compile_request(axpby(target)).kernels
    assert [(a.type, a.offset, a.value) for a in kernel.arguments] == [
        ("f32", 0, ("scalar", "alpha")),
        ("ptr", 8, ("address", "source")),
        ("f32", 16, ("scalar", "beta")),
        ("ptr", 24, ("address", "destination")),
        ("index", 32, ("size", "destination", 0)),
        ("index", 40, ("stride", "source", 0)),
    ]
    assert kernel.kernarg_size == 48
    assert capfd.readouterr() == ("", "")


def test_an_operand_that_comes_twice_is_one_argument():
    operands = (*STRUCTURE, Operand("factors", "f32"), STRUCTURE[2])
    (kernel,) = compile_request(Request("csr_rowwise_map", operands, AMD, body=SCALE)).kernels
    pointers = [argument.value[1] for argument in kernel.arguments if argument.type == "ptr"]
    assert pointers == ["offsets", "factors", "values"]


def test_values_that_the_output_may_overwrite_are_loaded_coherently():
    operands = (*STRUCTURE, Operand("factors", "f64"), Operand("out", "f64"))
    operands = tuple(replace(o, element="f64") if o.name == "values" else o for o in operands)
    request = Request("csr_rowwise_map", operands, NVIDIA, body=SCALE.replace("f32", "f64"))
    loads = re.findall(
        r"ld\.global(\.nc)?\.[fb]64", compile_request(request).kernels[0].code.decode()
    )
    assert set(loads) == {"", ".nc"}


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (0, 0)])
def test_an_operand_may_be_statically_empty(shape):
    source, destination = (Operand(name, "f32", shape) for name in ("source", "destination"))
    operands = (scalar("alpha", "f32"), source, scalar("beta", "f32"), destination)
    empty = np.zeros(shape, "f4")
    program = launch(
        Request("axpby", operands, AMD), alpha=1, source=empty, beta=0, destination=empty
    )
    assert [kernel.blocks for kernel in program.kernels] == [1]


def test_threads_get_the_same_program():
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(compile_request, [SPMV] * 4))) == 1


def test_assembly_takes_the_place_of_a_disassembler(tmp_path, monkeypatch):
    request = axpby(Target.of("gfx1102"))
    (tmp_path / "pack").write_bytes(encode_pack({request: compile_request(request, assembly=True)}))
    monkeypatch.delattr(emulator.module, "disassemble")
    source, destination = np.arange(10, dtype="f4")[::2], np.ones(5, "f4")
    program = Pack(tmp_path / "pack").find(request)
    launch(request, program=program, alpha=2, source=source, beta=1, destination=destination)
    np.testing.assert_array_equal(destination, 2 * source + 1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"operation": "invert"}, "there is no operation 'sparsewave.invert'"),
        ({"operands": SPMV.operands[:4]}, "operands"),
        ({"options": {"chip": "gfx942"}}, "option 'chip' cannot be set"),
        ({"options": {"spmv-block-size": 0}}, "block-size must be between 1 and 1024"),
    ],
)
def test_refusals(change, message):
    with pytest.raises(CompileError, match=message):
        compile_request(replace(SPMV, **change))


def test_ptx_moves_64_bit_words_whole_and_aligns_workgroup_arrays():
    """ptxas gave the low half of an f64 the wrong bits when its store was split."""
    [workload] = catalog.workloads(builtin.spmv, "f64", "i32")
    request = TileKernel(64, 2).request(
        workload.computation, workload.types, Target.of("sm_90"), True
    )
    [kernel] = compile_request(request).kernels
    text = kernel.code.decode()
    assert "st.shared" in text
    assert not re.search(r"st\.\w+\.[bu]32\s+\[.*\], %rd", text)
    assert set(re.findall(r"\.shared \.align (\d+)", text)) == {"16"}
