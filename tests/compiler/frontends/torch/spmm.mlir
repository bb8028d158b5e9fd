// RUN: sparsewave-opt %S/exported/spmm.mlir --convert-torch-to-sparsewave | FileCheck %s --check-prefix=RAW
// RUN: sparsewave-opt %s --convert-torch-to-sparsewave | FileCheck %s --implicit-check-not=torch
// RUN: sparsewave-opt %s --sparsewave-to-amdgpu-pipeline=chip=gfx1101 | FileCheck %s --check-prefix=BINARY

// RAW:      func.func @main(%arg0: memref<38xi32>, %arg1: memref<?xi32>, %arg2: memref<?xf32>, %arg3: memref<29x4xf32>, %arg4: memref<37x4xf32>) {
// RAW-NEXT:   sparsewave.spmm %arg0, %arg1, %arg2, %arg3, %arg4 :
// RAW-NEXT:   return

// BINARY: gpu.binary @layer_kernel

// torch-mlir names an encoding by an alias. Its spacing and widths do not matter.
#sparse = #sparse_tensor.encoding<{map=(r,c)->(r:dense,c:compressed),posWidth=64,crdWidth=64}>
!csr = !torch.vtensor<[3,5],f64,#sparse>
!rhs = !torch.vtensor<[5, 2], f64>
!out = !torch.vtensor<[3,2],f64>

// The memrefs have one order, whatever the order of the tensors.
// CHECK:      func.func private @layer(%arg0: memref<4xi32>, %arg1: memref<?xi32>, %arg2: memref<?xf64>, %arg3: memref<5x2xf64>, %arg4: memref<3x2xf64>) {
// CHECK-NEXT:   sparsewave.spmm %arg0, %arg1, %arg2, %arg3, %arg4 :
func.func private @layer(%rhs: !rhs, %matrix: !csr) -> !out {
  %0 = "torch.operator"(%matrix, %rhs) {name = "torch.aten._sparse_mm"} : (!csr, !rhs) -> !out
  return %0 : !out
}

// CHECK:      func.func @host
// CHECK-NEXT:   call @layer(%arg0, %arg1, %arg2, %arg3, %arg4)
func.func @host(%o: memref<4xi32>, %c: memref<?xi32>, %v: memref<?xf64>, %b: memref<5x2xf64>, %out: memref<3x2xf64>) {
  "sparsewave_runtime.call"(%o, %c, %v, %b, %out) <{callee = @layer}>
      : (memref<4xi32>, memref<?xi32>, memref<?xf64>, memref<5x2xf64>, memref<3x2xf64>) -> ()
  return
}
