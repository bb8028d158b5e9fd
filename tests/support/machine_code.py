"""Code objects made from assembly or LLVM IR, without SparseWave's compiler."""

import functools
import struct
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

from sparsewave.bundle.chips import Target
from sparsewave.bundle.llvm_tools import MissingToolError, find_disassembler, find_linker
from sparsewave.runtime import emulator

_KERNEL = """
.amdgcn_target "amdgcn-amd-amdhsa--{chip}"
.amdhsa_code_object_version 5
.text
.globl k
.protected k
.p2align 8
k:
{body}
s_endpgm
.rodata
.p2align 6
.amdhsa_kernel k
.amdhsa_user_sgpr_kernarg_segment_ptr 1
.amdhsa_kernarg_size 8
.amdhsa_group_segment_fixed_size {lds}
.amdhsa_next_free_vgpr 16
.amdhsa_next_free_sgpr 32
.amdhsa_float_denorm_mode_32 3
{directive}
.end_amdhsa_kernel
.amdgpu_metadata
---
amdhsa.target: amdgcn-amd-amdhsa--{chip}
amdhsa.version: [1, 2]
amdhsa.kernels:
- {{.name: k, .symbol: k.kd, .kernarg_segment_size: 8, .kernarg_segment_align: 8,
    .group_segment_fixed_size: {lds}, .private_segment_fixed_size: 0, .wavefront_size: {wave},
    .sgpr_count: 32, .vgpr_count: 16, .max_flat_workgroup_size: 256,
    .args: [{{.offset: 0, .size: 8, .value_kind: global_buffer, .address_space: global}}]}}
...
.end_amdgpu_metadata
"""


def _translate(tool, flags, text):
    """Runs a tool that comes with the disassembler."""
    try:
        program = find_disassembler("gfx1201").resolve().with_name(tool)
    except MissingToolError as error:
        pytest.skip(str(error))
    if not program.exists():
        pytest.skip(f"no {program}")
    answer = subprocess.run([program, *flags, "-o", "-"], input=text.encode(), capture_output=True)
    assert answer.returncode == 0, answer.stderr.decode()
    return answer.stdout


def _link(relocatable):
    try:
        linker = find_linker()
    except MissingToolError as error:
        pytest.skip(str(error))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "in").write_bytes(relocatable)
        subprocess.run([linker, "-shared", "in", "-o", "out"], cwd=folder, check=True)
        return Path(folder, "out").read_bytes()


def _flags(target):
    return [f"-mcpu={target.chip.name}", f"-mattr=+wavefrontsize{target.wave_size}"]


@functools.cache
def compile_ir(ir, chip, wave=None, level=3, output="linked"):
    """`output` is `linked`, `obj` or `asm`."""
    flags = ["-mtriple=amdgcn-amd-amdhsa", f"-O{level}", *_flags(Target.of(chip, wave))]
    if output == "linked":
        return _link(compile_ir(ir, chip, wave, level, "obj"))
    return _translate("llc", [*flags, f"-filetype={output}"], ir)


@functools.cache
def assemble(body, chip, wave=None, lds=0):
    """A kernel `k` of one pointer. s[0:1] leads to it, and v0 is the thread."""
    target = Target.of(chip, wave)
    is_cdna, wave = target.chip.generation == 9, target.wave_size
    directive = "accum_offset 8" if is_cdna else f"wavefront_size32 {int(wave == 32)}"
    text = _KERNEL.format(
        chip=chip, body=body, lds=lds, wave=wave, directive=f".amdhsa_{directive}"
    )
    return _link(
        _translate("llvm-mc", ["-triple=amdgcn-amd-amdhsa", "-filetype=obj", *_flags(target)], text)
    )


def launch(kernel, *arrays, grid=(1, 1, 1), block, **options):
    """Runs a kernel whose arguments are all pointers, on `arrays` in place."""
    memory = emulator.Memory()
    kernarg = struct.pack(f"{len(arrays)}Q", *map(memory.map, arrays))
    kernel.launch(memory, grid, block, kernarg, **options)


def run_snippet(body, chip, *inputs, wave=None, threads=None, lds=0, **options):
    """Runs `body` with `inputs` in v2, v3, v4 and v5, and returns those four registers.

    s[4:5] points to a buffer of 16 bytes a thread, and v1 is the thread's offset in it.
    """
    wave = Target.of(chip, wave).wave_size
    program = f"""
        s_load_dwordx2 s[4:5], s[0:1], 0
        v_lshlrev_b32 v1, 4, v0
        s_waitcnt lgkmcnt(0)
        global_load_dwordx4 v[2:5], v1, s[4:5]
        s_waitcnt vmcnt(0)
        {body}
        s_waitcnt vmcnt(0) lgkmcnt(0)
        {"s_mov_b64 exec" if wave == 64 else "s_mov_b32 exec_lo"}, -1
        global_store_dwordx4 v1, v[2:5], s[4:5]"""
    data = np.zeros((threads or wave, 4), np.uint32)
    for register, values in enumerate(inputs):
        data[:, register] = values
    kernel = emulator.load(assemble(program, chip, wave, lds)).kernel("k")
    launch(kernel, data, block=(len(data), 1, 1), **options)
    return np.ascontiguousarray(data.T)
