import random

import pytest

from sparsewave.bundle.code_object import read_code_object
from sparsewave.bundle.errors import InputError
from tests.support.machine_code import compile_ir

IR = """
@tile = internal addrspace(3) global [64 x i32] undef
define amdgpu_kernel void @scale(ptr addrspace(1) %out, i32 %n) #0 {
  store volatile i32 %n, ptr addrspace(3) @tile
  store i32 %n, ptr addrspace(1) %out
  ret void
}
attributes #0 = { "amdgpu-flat-work-group-size"="128,128" }
"""


def test_reads_target_arguments_and_resources():
    code_object = read_code_object(compile_ir(IR, "gfx1101"))
    assert (code_object.target, code_object.chip) == ("amdgcn-amd-amdhsa--gfx1101", "gfx1101")
    assert code_object.version in (5, 6)
    assert code_object.has_hash_table
    assert code_object.undefined_symbols == ()
    kernel = code_object.kernel("scale")
    assert [(a.offset, a.size, a.kind, a.address_space) for a in kernel.arguments[:2]] == [
        (0, 8, "global_buffer", "global"),
        (8, 4, "by_value", None),
    ]
    assert all(argument.hidden for argument in kernel.arguments[2:])
    assert (kernel.max_flat_workgroup_size, kernel.wave_size) == (128, 32)
    assert kernel.resources.lds_bytes == kernel.descriptor.lds_bytes == 256
    assert kernel.kernarg_size == kernel.descriptor.kernarg_size
    assert kernel.entry == code_object.symbols["scale"]


def test_lists_undefined_symbols():
    ir = "declare void @far()\ndefine amdgpu_kernel void @k() { call void @far()\nret void }"
    assert read_code_object(compile_ir(ir, "gfx942")).undefined_symbols == ("far",)


def test_names_the_kernels_that_there_are():
    with pytest.raises(InputError, match="no kernel 'shift'; its kernels: scale"):
        read_code_object(compile_ir(IR, "gfx1101")).kernel("shift")


def test_refuses_other_files():
    with pytest.raises(InputError, match="not a code object"):
        read_code_object(b".version 8.0")
    with pytest.raises(InputError, match="not linked"):
        read_code_object(compile_ir(IR, "gfx1101", output="obj"))


def test_refuses_every_truncation():
    code = compile_ir(IR, "gfx1101")
    for length in (*range(0, len(code), 61), len(code) - 1):
        with pytest.raises(InputError):
            read_code_object(code[:length])


def test_damage_raises_nothing_but_input_errors():
    code, rng, refused = compile_ir(IR, "gfx1101"), random.Random(0), 0
    for _ in range(150):
        damaged = bytearray(code)
        damaged[rng.randrange(len(code))] ^= 0xFF
        try:
            read_code_object(bytes(damaged))
        except InputError:
            refused += 1
    assert refused > 10
