// RUN: sparsewave-opt %s --convert-linalg-to-sparsewave=host-fallback=error | FileCheck %s
// RUN: sparsewave-opt %s --lower-sparsewave-tensors | FileCheck %s --check-prefix=MEMREFS
// RUN: sparsewave-opt %s --sparsewave-to-nvptx-pipeline=chip=sm_90 -o %t
// MEMREFS-NOT: {{tensor<|linalg\.(generic|fill|copy)}}

#csr = #sparse_tensor.encoding<{ map = (i, j) -> (i : dense, j : compressed) }>
#csc = #sparse_tensor.encoding<{ map = (i, j) -> (j : dense, i : compressed) }>
#bsr = #sparse_tensor.encoding<{
  map = (i, j) -> (i floordiv 2 : dense, j floordiv 4 : compressed, j mod 4 : dense, i mod 2 : dense)
}>
!csr = tensor<?x?xf32, #csr>
!v = tensor<?xf32>
!m = tensor<?x?xf32>

#by_rows = {
  indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>],
  iterator_types = ["parallel", "reduction"]
}

// CHECK-LABEL: func @plain_product
//       CHECK: sparsewave.compute {{.*}} kind = "reduce"
//   CHECK-NOT: epilogue
//       CHECK: sparsewave.kernel_name = "mine", traversal = "auto"
func.func @plain_product(%A: !csr, %x: !v, %y: !v) -> !v {
  %zero = arith.constant 0.0 : f32
  %zeros = linalg.fill ins(%zero : f32) outs(%y : !v) -> !v
  %0 = linalg.matvec {sparsewave.kernel_name = "mine"} ins(%A, %x : !csr, !v) outs(%zeros : !v) -> !v
  return %0 : !v
}

// CHECK-LABEL: func @bias_and_relu
//       CHECK: sparsewave.compute
//       CHECK: epilogue
//       CHECK: arith.addf
//       CHECK: arith.addf
//       CHECK: arith.maximumf
//   CHECK-NOT: linalg.generic
func.func @bias_and_relu(%A: !csr, %B: !m, %C: !m, %bias: !v) -> !m {
  %zero = arith.constant 0.0 : f32
  %0 = linalg.matmul ins(%A, %B : !csr, !m) outs(%C : !m) -> !m
  %1 = linalg.generic {
    indexing_maps = [affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i, j)>],
    iterator_types = ["parallel", "parallel"]
  } ins(%bias : !v) outs(%0 : !m) {
  ^bb0(%b: f32, %c: f32):
    %biased = arith.addf %c, %b : f32
    %relu = arith.maximumf %biased, %zero : f32
    linalg.yield %relu : f32
  } -> !m
  return %1 : !m
}

// CHECK-LABEL: func @a_result_with_two_readers_is_stored
//       CHECK: sparsewave.compute
//       CHECK: linalg.exp
func.func @a_result_with_two_readers_is_stored(%A: !csr, %x: !v, %y: !v, %z: !v) -> (!v, !v) {
  %0 = linalg.matvec ins(%A, %x : !csr, !v) outs(%y : !v) -> !v
  %1 = linalg.exp ins(%0 : !v) outs(%z : !v) -> !v
  return %0, %1 : !v, !v
}

// CHECK-LABEL: func @blocks
//       CHECK: bsr_column_major = true, bsr_size = 2{{.*}}, bsr_width = 4
func.func @blocks(%A: tensor<?x?xf32, #bsr>, %x: !v, %y: !v) -> !v {
  %0 = linalg.matvec ins(%A, %x : tensor<?x?xf32, #bsr>, !v) outs(%y : !v) -> !v
  return %0 : !v
}

// CHECK-LABEL: func @across_the_stored_rows
//       CHECK: sparsewave.compute {{.*}} kind = "scatter" identity
func.func @across_the_stored_rows(%A: tensor<?x?xf32, #csc>, %x: !v, %y: !v) -> !v {
  %0 = linalg.matvec ins(%A, %x : tensor<?x?xf32, #csc>, !v) outs(%y : !v) -> !v
  return %0 : !v
}

// The absent entries of a row count as one zero.
// CHECK-LABEL: func @row_maximum
//       CHECK: sparsewave.compute {{.*}} kind = "reduce"
//       CHECK: epilogue
//       CHECK: arith.select
func.func @row_maximum(%A: !csr, %y: !v) -> !v {
  %0 = linalg.reduce {arith.maximumf} ins(%A : !csr) outs(%y : !v) dimensions = [1]
  return %0 : !v
}

// CHECK-LABEL: func @not_zero_where_the_matrix_is
//   CHECK-NOT: sparsewave.compute
//       CHECK: sparsewave.position_parallel
func.func @not_zero_where_the_matrix_is(%A: !csr, %y: !v) -> !v {
  %0 = linalg.generic #by_rows ins(%A : !csr) outs(%y : !v) {
  ^bb0(%a: f32, %sum: f32):
    %power = math.exp %a : f32
    %next = arith.addf %sum, %power : f32
    linalg.yield %next : f32
  } -> !v
  return %0 : !v
}
