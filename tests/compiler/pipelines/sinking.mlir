// Sizes stay on the host, so sinking does not get in the way of bare pointers.

// RUN: sparsewave-opt %s --sparsewave-to-amdgpu-pipeline='chip=gfx942 binary-format=none sink-launch-index-computations prepare-gpu-bare-ptr-abi kernel-bare-ptr-calling-convention' | FileCheck %s
// CHECK: gpu.launch_func {{.*}} args({{(%[a-z_0-9]+ : memref<0x[if]32>, )+}}%{{.*}} : index)

!indices = memref<?xi32>
!floats = memref<?xf32>
func.func @multiply(%offsets: !indices, %columns: !indices, %values: !floats, %x: !floats, %y: !floats) {
  sparsewave.spmv %offsets, %columns, %values, %x, %y : !indices, !indices, !floats, !floats, !floats
  return
}
