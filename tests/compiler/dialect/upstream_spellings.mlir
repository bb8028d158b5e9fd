// RUN: sparsewave-opt %s | FileCheck %s
// RUN: sparsewave-opt %s --mlir-print-op-generic | sparsewave-opt | FileCheck %s

!buffer = memref<4x?xvector<2xf32>, strided<[?, 1]>>

// CHECK-LABEL: @bufferization
func.func @bufferization(%m: memref<4xf32>, %aliased: !buffer) {
  // CHECK: bufferization.to_tensor %arg0 restrict writable : memref<4xf32> to tensor<4xf32>
  // CHECK: bufferization.to_buffer %0 read_only : tensor<4xf32> to memref<4xf32>
  %0 = bufferization.to_tensor %m restrict writable : memref<4xf32> to tensor<4xf32>
  %1 = bufferization.to_buffer %0 read_only : tensor<4xf32> to memref<4xf32>
  // CHECK: bufferization.to_tensor %arg1 {tag} : memref<{{.*}}> to tensor<4x?xvector<2xf32>>
  // CHECK: bufferization.to_buffer %2 : tensor<4x?xvector<2xf32>> to memref<
  %2 = bufferization.to_tensor %aliased {tag} : !buffer
  %3 = bufferization.to_memref %2 : !buffer
  // CHECK-COUNT-2: bufferization.to_buffer %0 : tensor<4xf32> to memref<4xf32>
  %4 = "bufferization.to_memref"(%0) : (tensor<4xf32>) -> memref<4xf32>
  %5 = "bufferization.to_buffer"(%0) : (tensor<4xf32>) -> memref<4xf32>
  return
}

// CHECK-LABEL: @dpp
func.func @dpp(%old: i32, %new: i32) {
  // CHECK: amdgpu.dpp %arg0 %arg1 {{ *}}row_shl(1 : i32) {row_mask = 10 : i32} : i32
  %0 = amdgpu.dpp %old %new row_shl(1 : i32) {row_mask = 0xa : i32} : i32
  // CHECK: amdgpu.dpp %arg0 %arg1 {{ *}}row_mirror : i32
  %1 = amdgpu.dpp %old %new row_mirror : i32
  // CHECK: quad_perm([1 : i32, 0 : i32, 3 : i32, 2 : i32]) {bound_ctrl = true} : i32
  %2 = amdgpu.dpp %old %new quad_perm([1 : i32, 0 : i32, 3 : i32, 2 : i32]) {bound_ctrl = true} : i32
  // CHECK: wave_shl(unit) : i32
  %3 = amdgpu.dpp %old %new wave_shl(unit) : i32
  return
}

// A string before operands need not name an operation.
// CHECK: emitc.call_opaque "sparsewave.spmv"(%arg0)
func.func @callee(%a: i32) {
  emitc.call_opaque "sparsewave.spmv"(%a) : (i32) -> ()
  return
}

// Input of the Torch passes needs no --allow-unregistered-dialect.
// CHECK-LABEL: @torch
func.func @torch(%a: !torch.vtensor<[2,3],f32>) {
  // CHECK: "torch.operator"(%arg0) <{name = "torch.aten._sparse_mm"}>
  %0 = "torch.operator"(%a) <{name = "torch.aten._sparse_mm"}> : (!torch.vtensor<[2,3],f32>) -> !torch.int
  // CHECK: "sparsewave_runtime.call"() <{callee = @torch}>
  "sparsewave_runtime.call"() <{callee = @torch}> : () -> ()
  return
}
