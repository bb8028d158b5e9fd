// RUN: sparsewave-opt %s --convert-sparsewave-to-gpu --prepare-gpu-bare-ptr-abi --canonicalize --gpu-kernel-outlining | FileCheck %s
// RUN: sparsewave-opt %s --prepare-gpu-bare-ptr-abi --convert-sparsewave-to-gpu --gpu-kernel-outlining | FileCheck %s
// CHECK: module attributes {gpu.container_module}
// CHECK: gpu.func @multiply_kernel({{.*}}memref<0xf32>

// RUN: sparsewave-opt %s --convert-sparsewave-to-gpu --prepare-gpu-bare-ptr-abi --gpu-kernel-outlining \
// RUN:   --sparsewave-amdgpu-pipeline='chip=gfx942 kernel-bare-ptr-calling-convention lower-host=false' | FileCheck %s --check-prefix=BINARY
// BINARY: gpu.binary @multiply_kernel

!indices = memref<?xi32>
!floats = memref<?xf32>
func.func @multiply(%offsets: !indices, %columns: !indices, %values: !floats, %x: !floats, %y: !floats) {
  sparsewave.spmv %offsets, %columns, %values, %x, %y : !indices, !indices, !floats, !floats, !floats
  return
}
