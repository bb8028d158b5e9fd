// RUN: sparsewave-opt %s --sparsewave-to-amdgpu-pipeline='chip=gfx1101 spmv-mapping=wave-per-row spmv-block-size=96 binary-format=isa lower-host=false prepare-gpu-bare-ptr-abi kernel-bare-ptr-calling-convention' | FileCheck %s --check-prefixes=CHECK,AMD
// RUN: sparsewave-opt %s --sparsewave-to-nvptx-pipeline='chip=sm_90 spmv-block-size=96 lower-host=false sink-launch-index-computations' | FileCheck %s --check-prefixes=CHECK,NVIDIA

// A kernel takes no constants, and its arguments in the function's order.
// CHECK-LABEL: func.func @multiply
// CHECK: gpu.launch_func @multiply_kernel::@multiply_kernel
// CHECK-SAME: args(%arg0 : memref<8xf32>, %arg1 : memref<9xi32>, %{{.*}}xi32>, %{{.*}}xf32>, %arg4 : memref<8xf32>)
// CHECK: gpu.launch_func @again::@again
// CHECK: gpu.binary @multiply_kernel
// AMD-SAME: .kernarg_segment_size: 40{{.*}}.max_flat_workgroup_size: 96
// NVIDIA-SAME: ntid 96, 1, 1
// CHECK: gpu.binary @again
func.func @multiply(%y: memref<8xf32>, %offsets: memref<9xi32>, %columns: memref<?xi32>,
                    %values: memref<?xf32>, %x: memref<8xf32>) {
  sparsewave.spmv %offsets, %columns, %values, %x, %y
      : memref<9xi32>, memref<?xi32>, memref<?xf32>, memref<8xf32>, memref<8xf32>
  sparsewave.spmv %offsets, %columns, %values, %y, %x {sparsewave.kernel_name = "again"}
      : memref<9xi32>, memref<?xi32>, memref<?xf32>, memref<8xf32>, memref<8xf32>
  return
}
