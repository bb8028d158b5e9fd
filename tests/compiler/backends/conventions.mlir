// RUN: sparsewave-opt %s --sparsewave-amdgpu-pipeline='chip=gfx942 binary-format=none index-bitwidth=32' | FileCheck %s --check-prefix=NARROW
// NARROW: llvm.func @double(%arg0: !llvm.ptr<1>{{.*}}, %arg2: i32, %arg3: i32, %arg4: i32, %arg5: i32)
// NARROW: rocdl.raw.ptr.buffer.load
// NARROW: llvm.store {{.*}}vector<4xi32>

// RUN: sparsewave-opt %s --sparsewave-amdgpu-pipeline='chip=gfx942 kernel-bare-ptr-calling-convention host-bare-ptr-calling-convention' | FileCheck %s --check-prefix=BARE
// BARE: llvm.func @main(%arg0: !llvm.ptr, %arg1: i32)
// BARE: gpu.launch_func {{.*}} args(%{{[a-z0-9]+}} : !llvm.ptr, %arg1 : i32)

module attributes {gpu.container_module} {
  gpu.module @kernels {
    gpu.func @double(%data: memref<64xf32>, %at: i32) kernel {
      %thread = gpu.thread_id x
      %value = amdgpu.raw_buffer_load {boundsCheck = true} %data[%at] : memref<64xf32>, i32 -> f32
      %four = vector.broadcast %value : f32 to vector<4xf32>
      %doubled = arith.addf %four, %four : vector<4xf32>
      vector.store %doubled, %data[%thread] {alignment = 16 : i64} : memref<64xf32>, vector<4xf32>
      gpu.return
    }
  }
  func.func @main(%data: memref<64xf32>, %at: i32) {
    %one = arith.constant 1 : index
    gpu.launch_func @kernels::@double blocks in (%one, %one, %one) threads in (%one, %one, %one)
        args(%data : memref<64xf32>, %at : i32)
    return
  }
}
