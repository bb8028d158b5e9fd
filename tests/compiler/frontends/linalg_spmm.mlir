// RUN: sparsewave-opt %s --convert-linalg-spmm-to-sparsewave | FileCheck %s

#csr = #sparse_tensor.encoding<{ map = (i, j) -> (i : dense, j : compressed) }>
#coo = #sparse_tensor.encoding<{ map = (i, j) -> (i : compressed(nonunique), j : singleton) }>
#bsr = #sparse_tensor.encoding<{
  map = (i, j) -> (i floordiv 4 : dense, j floordiv 4 : compressed, i mod 4 : dense, j mod 4 : dense)
}>
#oblong = #sparse_tensor.encoding<{
  map = (i, j) -> (i floordiv 2 : dense, j floordiv 4 : compressed, i mod 2 : dense, j mod 4 : dense)
}>
#by_columns = #sparse_tensor.encoding<{
  map = (i, j) -> (i floordiv 4 : dense, j floordiv 4 : compressed, j mod 4 : dense, i mod 4 : dense)
}>
!m = tensor<8x8xf32>
!csr = tensor<8x8xf32, #csr>

// CHECK-LABEL: func @converted
//       CHECK: sparsewave.spmm {{.*}} memref<?xf32>, memref<8x8xf32>, memref<8x8xf32>
//       CHECK: sparsewave.bsr_spmm {{.*}} block_size = 4
//       CHECK: sparsewave.spmm
func.func @converted(%A: !csr, %blocks: tensor<8x8xf32, #bsr>, %B: !m) {
  %zeros = arith.constant dense<0.0> : !m
  %0 = linalg.matmul ins(%A, %B : !csr, !m) outs(%zeros : !m) -> !m
  %1 = linalg.matmul ins(%blocks, %B : tensor<8x8xf32, #bsr>, !m) outs(%zeros : !m) -> !m
  %2 = linalg.generic {
    indexing_maps = [affine_map<(i, k, j) -> (i, k)>, affine_map<(i, k, j) -> (k, j)>,
                     affine_map<(i, k, j) -> (i, j)>],
    iterator_types = ["parallel", "reduction", "parallel"]
  } ins(%A, %B : !csr, !m) outs(%zeros : !m) {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    %product = arith.mulf %a, %b : f32
    %next = arith.addf %sum, %product : f32
    linalg.yield %next : f32
  } -> !m
  return
}

// CHECK-LABEL: func @left_alone
//   CHECK-NOT: sparsewave.
func.func @left_alone(%A: !csr, %coo: tensor<8x8xf32, #coo>, %oblong: tensor<8x8xf32, #oblong>,
                      %by_columns: tensor<8x8xf32, #by_columns>, %B: !m) {
  %zeros = arith.constant dense<0.0> : !m
  %zero = arith.constant 0.0 : f32
  %sparse_zeros = linalg.fill ins(%zero : f32) outs(%A : !csr) -> !csr
  %0 = linalg.matmul ins(%coo, %B : tensor<8x8xf32, #coo>, !m) outs(%zeros : !m) -> !m
  %1 = linalg.matmul ins(%oblong, %B : tensor<8x8xf32, #oblong>, !m) outs(%zeros : !m) -> !m
  %2 = linalg.matmul ins(%by_columns, %B : tensor<8x8xf32, #by_columns>, !m) outs(%zeros : !m) -> !m
  %3 = linalg.matmul ins(%B, %A : !m, !csr) outs(%zeros : !m) -> !m
  %4 = linalg.matmul ins(%A, %A : !csr, !csr) outs(%zeros : !m) -> !m
  %5 = linalg.matmul ins(%A, %B : !csr, !m) outs(%B : !m) -> !m
  %6 = linalg.matmul ins(%A, %B : !csr, !m) outs(%sparse_zeros : !csr) -> !csr
  %7 = linalg.generic {
    indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (j, k)>,
                     affine_map<(i, j, k) -> (i, j)>],
    iterator_types = ["parallel", "parallel", "reduction"]
  } ins(%A, %B : !csr, !m) outs(%zeros : !m) {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    %product = arith.mulf %a, %b : f32
    %next = arith.addf %sum, %product : f32
    linalg.yield %next : f32
  } -> !m
  return
}
