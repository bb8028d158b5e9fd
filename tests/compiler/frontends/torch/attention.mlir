// RUN: sparsewave-opt %S/exported/attention.mlir --convert-torch-sparse-attention-to-sparsewave | FileCheck %s
// RUN: sparsewave-opt %s --convert-torch-sparse-attention-to-sparsewave | FileCheck %s
// RUN: sparsewave-opt %s --sparsewave-to-amdgpu-pipeline='chip=gfx942 binary-format=none' | FileCheck %s --check-prefix=KERNELS

// CHECK:      func.func @main(%[[OFFSETS:[a-z0-9]+]]: memref<38xi32>, %[[COLUMNS:[a-z0-9]+]]: memref<?xi32>, %[[MASK:[a-z0-9]+]]: memref<?xf32>,
// CHECK-SAME:     %[[QUERY:[a-z0-9]+]]: memref<37x16xf32>, %[[KEY:[a-z0-9]+]]: memref<16x29xf32>, %[[VALUE:[a-z0-9]+]]: memref<29x8xf32>,
// CHECK-SAME:     %[[SCORES:[a-z0-9]+]]: memref<?xf32>, %[[MAX:[a-z0-9]+]]: memref<37xf32>, %[[SUM:[a-z0-9]+]]: memref<37xf32>, %[[OUT:[a-z0-9]+]]: memref<37x8xf32>) {
// CHECK-NEXT:   sparsewave.sddmm %[[OFFSETS]], %[[COLUMNS]], %[[MASK]], %[[QUERY]], %[[KEY]], %[[SCORES]] {
// CHECK:          arith.constant 2.500000e-01
// CHECK:        sparsewave.csr_row_reduce %[[OFFSETS]], %[[COLUMNS]], %[[SCORES]], %[[MAX]] kind = "max"
// CHECK-NEXT:   sparsewave.csr_rowwise_map %[[OFFSETS]], %[[COLUMNS]], %[[SCORES]], %[[MAX]], %[[SCORES]] {
// CHECK:          math.exp
// CHECK:        sparsewave.csr_row_reduce %[[OFFSETS]], %[[COLUMNS]], %[[SCORES]], %[[SUM]] kind = "sum"
// CHECK-NEXT:   sparsewave.csr_rowwise_map %[[OFFSETS]], %[[COLUMNS]], %[[SCORES]], %[[SUM]], %[[SCORES]] {
// CHECK:          arith.divf
// CHECK:        sparsewave.spmm %[[OFFSETS]], %[[COLUMNS]], %[[SCORES]], %[[VALUE]], %[[OUT]]

// KERNELS-COUNT-6: gpu.module @sparse_attention_

!csr = !torch.vtensor<[37,29],f32,#sparse_tensor.encoding<{map = (i, j) -> (i : dense, j : compressed)}>>
!coo = !torch.vtensor<[37,29],f32,#sparse_tensor.encoding<{map = (i, j) -> (i : compressed(nonunique), j : singleton)}>>
!query = !torch.vtensor<[37,16],f32>
!key = !torch.vtensor<[29,16],f32>
!transposed = !torch.vtensor<[16,29],f32>
!value = !torch.vtensor<[29,8],f32>
!out = !torch.vtensor<[37,8],f32>

// The exported graph with other names, another order, shared constants, `key.T` and `dim=-1`.
func.func @main(%v: !value, %k: !key, %mask: !csr, %q: !query) -> !out {
  %last = "torch.constant.int"() <{value = -1 : i64}> : () -> !torch.int
  %none = "torch.constant.none"() : () -> !torch.none
  %alpha = "torch.constant.float"() <{value = 0.25 : f64}> : () -> !torch.float
  %beta = "torch.constant.int"() <{value = 0 : i64}> : () -> !torch.int
  %kt = "torch.aten.numpy_T"(%k) : (!key) -> !transposed
  %scores = "torch.operator"(%mask, %q, %kt, %beta, %alpha) <{name = "torch.aten.sparse_sampled_addmm"}>
      : (!csr, !query, !transposed, !torch.int, !torch.float) -> !csr
  %coo = "torch.operator"(%scores, %none, %none, %none) <{name = "torch.aten.to_sparse"}>
      : (!csr, !torch.none, !torch.none, !torch.none) -> !coo
  %weights = "torch.operator"(%coo, %last, %none) <{name = "torch.aten._sparse_softmax.int"}>
      : (!coo, !torch.int, !torch.none) -> !coo
  %out = "torch.operator"(%weights, %v) <{name = "torch.aten._sparse_mm"}> : (!coo, !value) -> !out
  return %out : !out
}
