"""Whole kernels: the state they start in, control flow, address spaces and atomics."""

import numpy as np
import pytest

from sparsewave.bundle.errors import InputError
from sparsewave.runtime import emulator
from tests.support.machine_code import compile_ir, launch

IR = r"""
@tile = internal addrspace(3) global [128 x i32] undef
@table = private addrspace(4) constant [4 x i32] [i32 10, i32 -20, i32 30, i32 40]
@letters = private addrspace(4) constant [4 x i8] c"a;\22\FF"

define internal i32 @thread() alwaysinline {
  %t = call i32 @llvm.amdgcn.workitem.id.x()
  %b = call i32 @llvm.amdgcn.workgroup.id.x()
  %s = mul i32 %b, 128
  %i = add i32 %s, %t
  ret i32 %i
}

define amdgpu_kernel void @coordinates(P %out, P %next) {
  %v0 = call i32 @llvm.amdgcn.workitem.id.x()
  %v1 = call i32 @llvm.amdgcn.workitem.id.y()
  %v2 = call i32 @llvm.amdgcn.workitem.id.z()
  %v3 = call i32 @llvm.amdgcn.workgroup.id.x()
  %v4 = call i32 @llvm.amdgcn.workgroup.id.y()
  %v5 = call i32 @llvm.amdgcn.workgroup.id.z()
  %hidden = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
  %blocks = load <3 x i32>, ptr addrspace(4) %hidden, align 4
  %v6 = extractelement <3 x i32> %blocks, i32 2
  %packet = call ptr addrspace(4) @llvm.amdgcn.dispatch.ptr()
  %threads = getelementptr i32, ptr addrspace(4) %packet, i32 4
  %v7 = load i32, ptr addrspace(4) %threads
  %slot = atomicrmw add P %next, i32 1 monotonic
  STORES
  ret void
}

define amdgpu_kernel void @collatz(P %numbers) {
start:
  %i = call i32 @thread()
  %p = getelementptr i32, P %numbers, i32 %i
  %first = load i32, P %p
  br label %loop
loop:
  %n = phi i32 [%first, %start], [%next, %step]
  %count = phi i32 [0, %start], [%more, %step]
  %done = icmp eq i32 %n, 1
  br i1 %done, label %end, label %step
step:
  %next = call i32 @successor(i32 %n)
  %more = add i32 %count, 1
  br label %loop
end:
  store i32 %count, P %p
  ret void
}

define internal i32 @successor(i32 %n) noinline norecurse {
  %odd = trunc i32 %n to i1
  %triple = mul i32 %n, 3
  %up = add i32 %triple, 1
  %down = lshr i32 %n, 1
  %next = select i1 %odd, i32 %up, i32 %down
  ret i32 %next
}

define amdgpu_kernel void @spaces(P %out) {
  %own = alloca i32, addrspace(5)
  %t = call i32 @llvm.amdgcn.workitem.id.x()
  %global = getelementptr i32, P %out, i32 %t
  %shared = getelementptr i32, ptr addrspace(3) @tile, i32 %t
  %a = addrspacecast ptr addrspace(5) %own to ptr
  %b = addrspacecast ptr addrspace(3) %shared to ptr
  %c = addrspacecast P %global to ptr
  %odd = trunc i32 %t to i1
  %low = icmp ult i32 %t, 100
  %local = select i1 %odd, ptr %a, ptr %b
  %flat = select i1 %low, ptr %local, ptr %c
  %k = and i32 %t, 3
  %entry = getelementptr i32, ptr addrspace(4) @table, i32 %k
  %value = load i32, ptr addrspace(4) %entry
  %place = getelementptr i8, ptr addrspace(4) @letters, i32 %k
  %letter = load i8, ptr addrspace(4) %place
  store volatile i32 %value, ptr %flat
  %back = load volatile i32, ptr %flat
  %wide = sext i8 %letter to i32
  %sum = add i32 %back, %wide
  store i32 %sum, P %global
  ret void
}

define amdgpu_kernel void @histogram(P %keys, P %singles, P %doubles, P %largest) {
  %i = call i32 @thread()
  %p = getelementptr i32, P %keys, i32 %i
  %key = load i32, P %p
  %single = getelementptr float, P %singles, i32 %key
  %double = getelementptr double, P %doubles, i32 %key
  %large = getelementptr i32, P %largest, i32 %key
  atomicrmw fadd P %single, float 1.0 syncscope("agent") monotonic
  atomicrmw fadd P %double, double 0.5 syncscope("agent") monotonic
  atomicrmw max P %large, i32 %i syncscope("agent") acq_rel
  ret void
}

define amdgpu_kernel void @relay(P %turn) {
start:
  %b = call i32 @llvm.amdgcn.workgroup.id.x()
  br label %spin
spin:
  %now = load atomic i32, P %turn acquire, align 4
  %mine = icmp eq i32 %now, %b
  br i1 %mine, label %pass, label %spin
pass:
  call void @llvm.amdgcn.s.barrier()
  %next = add i32 %b, 1
  store atomic i32 %next, P %turn release, align 4
  ret void
}
"""
STORE = "%p{0} = getelementptr [8 x i32], P %out, i32 %slot, i32 {0}\nstore i32 %v{0}, P %p{0}\n"
IR = IR.replace("STORES", "".join(map(STORE.format, range(8)))).replace("P %", "ptr addrspace(1) %")
BLOCK = (128, 1, 1)


@pytest.fixture(
    params=[
        ("gfx1101", 32, 3, "linked"),
        ("gfx1101", 64, 0, "asm"),
        ("gfx942", 64, 3, "asm"),
        ("gfx942", 64, 0, "linked"),
        ("gfx90a", 64, 1, "linked"),
        ("gfx1030", 32, 0, "linked"),
        ("gfx1201", 32, 2, "linked"),
    ],
    ids=str,
)
def module(request):
    *build, source = request.param
    assembly = compile_ir(IR, *build, "asm").decode() if source == "asm" else None
    return emulator.load(compile_ir(IR, *build), assembly)


def test_every_thread_knows_its_place_and_the_grid(module):
    grid, block = (2, 3, 4), (5, 7, 2)
    out = np.zeros((24 * 70, 8), np.int32)
    launch(module.kernel("coordinates"), out, np.zeros(1, np.int32), grid=grid, block=block)
    assert sorted(map(tuple, out[:, :6].tolist())) == list(np.ndindex(*block, *grid))
    assert (out[:, 6:] == (4, 21)).all()


def test_waves_diverge_and_call(module):
    def steps(n):
        return 0 if n == 1 else 1 + steps(3 * n + 1 if n % 2 else n // 2)

    numbers = np.arange(256, dtype=np.int32) // 12 + 1
    expected = list(map(steps, numbers.tolist()))
    launch(module.kernel("collatz"), numbers, grid=(2, 1, 1), block=BLOCK, cohorts=2)
    assert numbers.tolist() == expected


def test_flat_pointers_and_constants(module):
    out = np.zeros(128, np.int32)
    launch(module.kernel("spaces"), out, block=BLOCK)
    assert out.tolist() == [10 + 97, -20 + 59, 30 + 34, 40 - 1] * 32


def test_contended_atomics_lose_nothing(module):
    keys = np.random.default_rng(0).integers(5, size=256, dtype=np.int32)
    singles, doubles, largest = (np.zeros(5, dtype) for dtype in ("f4", "f8", "i4"))
    launch(module.kernel("histogram"), keys, singles, doubles, largest, grid=(2, 1, 1), block=BLOCK)
    assert singles.tolist() == (2 * doubles).tolist() == np.bincount(keys).tolist()
    assert largest.tolist() == [np.flatnonzero(keys == key)[-1] for key in range(5)]


def test_a_spinning_wave_lets_others_run():
    turn = np.zeros(1, np.int32)
    kernel = emulator.load(compile_ir(IR, "gfx1101")).kernel("relay")
    launch(kernel, turn, grid=(3, 1, 1), block=BLOCK, step_limit=200_000)
    assert turn == 3


def test_a_grid_of_several_batches_runs_every_block_once():
    numbers = np.full(700 * 128, 8, np.int32)
    kernel = emulator.load(compile_ir(IR, "gfx1101")).kernel("collatz")
    launch(kernel, numbers, grid=(700, 1, 1), block=BLOCK)
    assert (numbers == 3).all()


@pytest.mark.parametrize(
    ("grid", "block", "kernarg", "lds", "message"),
    [
        ((0, 1, 1), BLOCK, 8, 0, "positive"),
        ((1, 1, 1), (64, 17, 1), 8, 0, "more than its 1024 threads"),
        ((2**25, 1, 1), BLOCK, 8, 0, "threads along one axis"),
        ((1, 1, 1), BLOCK, 8, 65536, "66048 of 65536 bytes of LDS"),
        ((1, 1, 1), BLOCK, 4, 0, "take 8 bytes, not 4"),
    ],
)
def test_an_impossible_launch_is_refused(grid, block, kernarg, lds, message):
    kernel = emulator.load(compile_ir(IR, "gfx1101")).kernel("spaces")
    with pytest.raises(InputError, match=message):
        kernel.launch(emulator.Memory(), grid, block, bytes(kernarg), lds)


@pytest.mark.parametrize("chip", ["gfx1101", "gfx942"])
def test_assembly_may_have_more_registers_than_the_code_object(chip):
    ir = """
    define amdgpu_kernel void @k(ptr addrspace(1) %out) {
      %seven = call i32 asm "v_mov_b32 $0, 7", "={REGISTER}"()
      store i32 %seven, ptr addrspace(1) %out
      ret void
    }
    """
    code = compile_ir(ir.replace("REGISTER", "v1"), chip)
    assembly = compile_ir(ir.replace("REGISTER", "v40"), chip, output="asm").decode()
    out = np.zeros(1, np.int32)
    launch(emulator.load(code, assembly).kernel("k"), out, block=(1, 1, 1))
    assert out.tolist() == [7]
