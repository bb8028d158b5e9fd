// A name holds when the user, and not the integrated pipeline, outlines the kernels.

// RUN: sparsewave-opt %s --convert-sparsewave-to-gpu --inline --convert-scf-to-cf --gpu-kernel-outlining --symbol-dce | FileCheck %s --implicit-check-not=outlining.
// CHECK: gpu.launch_func @multiply_kernel::@multiply_kernel
// CHECK: gpu.launch_func @mine::@mine
// CHECK: gpu.module @mine
// CHECK-NEXT: gpu.func @mine(

!indices = memref<?xi32>
!floats = memref<?xf32>
func.func @multiply(%offsets: !indices, %columns: !indices, %values: !floats, %x: !floats, %y: !floats) {
  sparsewave.spmv %offsets, %columns, %values, %x, %y : !indices, !indices, !floats, !floats, !floats
  sparsewave.spmv %offsets, %columns, %values, %y, %x {sparsewave.kernel_name = "mine"}
      : !indices, !indices, !floats, !floats, !floats
  return
}
