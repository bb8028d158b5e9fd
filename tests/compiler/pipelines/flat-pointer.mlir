// sparsewave-compile drops the host code, so it must check the launches first.

// RUN: not sparsewave-opt %s --sparsewave-to-amdgpu-pipeline=chip=gfx942 2>&1 | FileCheck %s
// RUN: not sparsewave-compile %s --target amdgcn-amd-amdhsa --chip gfx942 -S -o - 2>&1 | FileCheck %s
// RUN: not sparsewave-compile %s --target nvptx64-nvidia-cuda --chip sm_90 -S -o - 2>&1 | FileCheck %s
// RUN: not sparsewave-compile %s --target spirv64-unknown-unknown -c -o %t 2>&1 | FileCheck %s

func.func @store(%local: memref<4xi32, #gpu.address_space<workgroup>>) {
  %one = arith.constant 1 : index
  %flat = memref.memory_space_cast %local : memref<4xi32, #gpu.address_space<workgroup>> to memref<4xi32>
  // CHECK: flat-pointer.mlir:[[@LINE+1]]:3: error: {{.*}} passes workgroup memory through a flat pointer
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %one, %gy = %one, %gz = %one)
             threads(%x, %y, %z) in (%sx = %one, %sy = %one, %sz = %one) {
    %seven = arith.constant 7 : i32
    memref.store %seven, %flat[%x] : memref<4xi32>
    gpu.terminator
  }
  return
}
