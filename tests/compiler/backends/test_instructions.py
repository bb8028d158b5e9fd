"""The portable operations become the instructions that they are meant to."""

import re

import pytest

from sparsewave.bundle.chips import CHIPS, Target, Vendor
from sparsewave.bundle.code_object import read_code_object
from sparsewave.bundle.elements import FLOATS, dtype_of
from sparsewave.compiler.ir.bindings import TOOLCHAIN
from sparsewave.runtime import emulator
from tests.support.handwritten import assemble, compile_body, machine_code

H100 = Target.of("sm_90")
AMD_CHIPS = [
    name for name, chip in CHIPS.items() if chip.vendor is Vendor.AMD and TOOLCHAIN.knows(chip)
]


def copy(element, size, streaming):
    count = size // dtype_of(element).itemsize
    hint = f"nontemporal = {str(streaming).lower()}"
    if count == 1:
        return f"""%v = memref.load %x[%i] {{{hint}}} : !x
                   memref.store %v, %y[%i] {{{hint}}} : !y"""
    vector, attributes = f"vector<{count}x{element}>", f"{{alignment = {size} : i64, {hint}}}"
    add = "addf" if element in FLOATS else "addi"
    return f"""%v = vector.load %x[%i] {attributes} : !x, {vector}
               %w = arith.{add} %v, %v : {vector}
               vector.store %w, %y[%i] {attributes} : !y, {vector}"""


def accesses(ptx):
    """The loads and stores other than of parameters: their qualifiers, and their bytes."""
    found = re.findall(r"\b((?:ld|st)(?!\.param)\S*?)(?:\.v(\d))?\.[bfsu](\d+)\s", ptx)
    return [(name, int(count or 1) * int(bits) // 8) for name, count, bits in found]


@pytest.mark.parametrize("element", [*FLOATS, "i16", "i32"])
@pytest.mark.parametrize("streaming", [False, True])
def test_nvidia_accesses_are_wide(element, streaming):
    names = ("ld.global.nc", "st.global")
    if streaming:
        names = ("ld.global.nc.L1::no_allocate", "st.global.cs")
    for size in (2, 4, 8, 16, 32):
        if size >= dtype_of(element).itemsize:
            ptx = machine_code(copy(element, size, streaming), {"x": element, "y": element}, H100)
            pieces = range(-(-size // 16))
            assert accesses(ptx) == [(name, min(size, 16)) for name in names for _ in pieces]
            assemble(ptx)


def test_memory_that_the_kernel_writes_is_not_read_through_the_constant_path():
    body = """%v = memref.load %x[%i] {nontemporal = true} : !x
              memref.store %v, %x[%one] : !x"""
    assert ".nc" not in machine_code(body, {"x": "f32"}, H100)


ATOMICS = """%v = memref.load %x[%i] : !x
             %old = memref.atomic_rmw addf %v, %y[%bx] : ({0}, !y) -> {0}
             %step = arith.constant 1 : i32
             %earlier = memref.atomic_rmw addi %step, %t[%bx] : (i32, !t) -> i32
             gpu.barrier
             memref.store %earlier, %t[%i] : !t"""


def atomics(element, target, **options):
    elements = {"x": element, "y": element, "t": "i32"}
    return machine_code(ATOMICS.format(element), elements, target, threads=128, options=options)


@pytest.mark.parametrize("element", FLOATS)
def test_nvidia_atomics(element):
    ptx = atomics(element, H100)
    assert "atom.acq_rel.gpu.global.add.u32" in ptx
    assert re.search(r"\.(maxntid|reqntid) 128, 1, 1", ptx)
    assert re.search(r"bar(rier)?\.sync", ptx)
    if element in ("f32", "f64"):
        assert ".cas" not in ptx
    assemble(ptx)


@pytest.mark.parametrize(
    "kind, element",
    [
        *(("addf", element) for element in FLOATS),
        *(("maximumf", element) for element in FLOATS),
        *(("maxs", "i32"), ("ori", "i64"), ("addi", "i8")),
    ],
)
def test_nvidia_atomics_are_allowed_on_the_hosts_memory(kind, element):
    body = f"""%v = memref.load %x[%i] : !x
               %old = memref.atomic_rmw {kind} %v, %y[%bx] : ({element}, !y) -> {element}"""
    ptx = machine_code(body, {"x": element, "y": element}, H100)
    found = re.findall(r"\batom\.\S+", ptx)
    assert found
    assert not [each for each in found if ".sys" in each]
    assemble(ptx)


@pytest.mark.parametrize("chip", ["gfx90a", "gfx942", "gfx1030", "gfx1101", "gfx1201"])
@pytest.mark.parametrize("element", FLOATS)
def test_amd_adds_floats_in_hardware_where_it_can(chip, element):
    code = atomics(element, Target.of(chip), **{"hardware-atomics": True})
    if element in ("f32", "f64"):
        assert ("cmpswap" not in code) == (element in CHIPS[chip].atomic_add)
    assert "flat_" not in re.sub(r"\.\w+", "", code)


@pytest.mark.parametrize("chip", ["gfx942", "gfx1101", "gfx1201"])
def test_amd_float_atomics_are_safe_in_host_memory_by_default(chip):
    assert "cmpswap" in atomics("f32", Target.of(chip))


def test_cdna_waits_for_the_write_back_ahead_of_a_ticket():
    """The load has drained the counter, so the wait looks needless."""
    body = """%step = arith.constant 1 : i32
              memref.store %step, %x[%i] : !x
              %loaded = memref.load %x[%tx] : !x
              %slot = arith.index_cast %loaded : i32 to index
              %earlier = memref.atomic_rmw addi %step, %t[%slot] : (i32, !t) -> i32
              memref.store %earlier, %x[%slot] : !x"""
    code = machine_code(body, {"x": "i32", "t": "i32"}, Target.of("gfx942"))
    assert "vmcnt(0)" in code[code.index("buffer_wbl2") : code.index("global_atomic_add")]


def test_cdna_waits_for_the_write_back_ahead_of_a_swap():
    body = """%old = memref.generic_atomic_rmw %x[%bx] : !x {
              ^bb0(%v: f32):
                %square = arith.mulf %v, %v : f32
                memref.atomic_yield %square : f32
              }"""
    code = machine_code(body, {"x": "f32"}, Target.of("gfx942"))
    assert "vmcnt(0)" in code[code.index("buffer_wbl2") : code.index("global_atomic_cmpswap")]


@pytest.mark.parametrize("chip", AMD_CHIPS)
def test_amd_loads_16_bytes_past_the_cache(chip):
    arguments = (copy("bf16", 16, streaming=True), {"x": "bf16", "y": "bf16"}, Target.of(chip))
    code = machine_code(*arguments, options={"nontemporal-loads": True})
    for access in ("load", "store"):
        assert re.search(rf"global_{access}_(b128|dwordx4) .*(slc|nt|_NT)", code)
    (kernel,) = compile_body(*arguments, threads=192).kernels
    info = read_code_object(kernel.code).kernel(kernel.symbol)
    assert (info.max_flat_workgroup_size, info.kernarg_size) == (192, 16)
    assert [argument.address_space for argument in info.arguments] == ["global", "global"]
    assert info.resources.scratch_bytes == 0


@pytest.mark.parametrize("element", FLOATS)
def test_nvidia_math_needs_no_library(element):
    lines = ["%v0 = memref.load %x[%i] : !x"]
    unary = ("exp", "exp2", "expm1", "log", "log2", "log1p", "tanh", "sqrt", "rsqrt", "absf")
    unary += ("floor", "ceil", "round", "roundeven", "trunc")
    binary = ("math.powf", "math.copysign", "arith.maximumf", "arith.minimumf", "arith.maxnumf")
    for at, name in enumerate([*(f"math.{name}" for name in unary), *binary]):
        operands = f"%v{at}, %v0" if name in binary else f"%v{at}"
        lines.append(f"%v{at + 1} = {name} {operands} : {element}")
    lines.append(f"memref.store %v{len(lines) - 1}, %x[%i] : !x")
    ptx = machine_code("\n".join(lines), {"x": element}, H100)
    assert "call" not in ptx
    assemble(ptx)


def test_approximate_exp_is_one_multiplication_and_one_instruction():
    body = """%v = memref.load %x[%i] : !x
              %e = math.exp %v fastmath<afn> : f32
              memref.store %e, %x[%i] : !x"""
    arithmetic = re.findall(r"(\w+)[.\w]*\.f32\s", machine_code(body, {"x": "f32"}, H100))
    assert [name for name in arithmetic if name not in ("ld", "st")] == ["mul", "ex2"]


def test_the_emulator_refuses_a_chip_that_only_compiles():
    arguments = (copy("f32", 4, streaming=False), {"x": "f32", "y": "f32"}, Target.of("gfx908"))
    (kernel,) = compile_body(*arguments).kernels
    with pytest.raises(emulator.EmulationError, match="does not model gfx908"):
        emulator.load(kernel.code)
