// RUN: sparsewave-opt %s --convert-linalg-sddmm-to-sparsewave | FileCheck %s

#csr = #sparse_tensor.encoding<{ map = (i, j) -> (i : dense, j : compressed) }>
!csr = tensor<?x?xf32, #csr>
!m = tensor<?x?xf32>

#sddmm = {
  indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>,
                   affine_map<(i, j, k) -> (i, j)>, affine_map<(i, j, k) -> (i, j)>],
  iterator_types = ["parallel", "parallel", "reduction"]
}

// CHECK-LABEL: func @in_place
//   CHECK-NOT: linalg.
//       CHECK: %[[VALUES:.*]] = sparse_tensor.values %arg0
//  CHECK-NEXT: %[[L:.*]] = bufferization.to_buffer %arg1 read_only
//  CHECK-NEXT: %[[R:.*]] = bufferization.to_buffer %arg2 read_only
//  CHECK-NEXT: sparsewave.sddmm %{{.*}}, %[[VALUES]], %[[L]], %[[R]], %[[VALUES]] {
//  CHECK-NEXT: ^bb0(%[[STORED:.*]]: f32, %[[DOT:.*]]: f32)
//  CHECK-NEXT: %[[NEW:.*]] = arith.mulf %[[STORED]], %[[DOT]]
//  CHECK-NEXT: sparsewave.yield %[[NEW]]
func.func @in_place(%S: !csr, %L: !m, %R: !m) -> !csr {
  %zero = arith.constant 0.0 : f32
  %zeros = linalg.fill ins(%zero : f32) outs(%S : !csr) -> !csr
  %0 = linalg.generic #sddmm ins(%L, %R, %S : !m, !m, !csr) outs(%zeros : !csr) {
  ^bb0(%l: f32, %r: f32, %s: f32, %sum: f32):
    %product = arith.mulf %l, %r : f32
    %term = arith.mulf %product, %s : f32
    %next = arith.addf %sum, %term : f32
    linalg.yield %next : f32
  } -> !csr
  return %0 : !csr
}

// CHECK-LABEL: func @not_writable
//       CHECK: %[[COPY:.*]] = bufferization.alloc_tensor() copy(%arg0)
//       CHECK: sparse_tensor.values %[[COPY]]
//       CHECK: sparsewave.sddmm
func.func @not_writable(%S: !csr {bufferization.writable = false}, %L: !m, %R: !m) -> !csr {
  %zero = arith.constant 0.0 : f32
  %zeros = linalg.fill ins(%zero : f32) outs(%S : !csr) -> !csr
  %0 = linalg.generic #sddmm ins(%L, %R, %S : !m, !m, !csr) outs(%zeros : !csr) {
  ^bb0(%l: f32, %r: f32, %s: f32, %sum: f32):
    %product = arith.mulf %l, %r : f32
    %term = arith.mulf %product, %s : f32
    %next = arith.addf %sum, %term : f32
    linalg.yield %next : f32
  } -> !csr
  return %0 : !csr
}

// CHECK-LABEL: func @into_another_tensor
//   CHECK-NOT: sparsewave.
func.func @into_another_tensor(%S: !csr, %other: !csr, %L: !m, %R: !m) -> !csr {
  %zero = arith.constant 0.0 : f32
  %zeros = linalg.fill ins(%zero : f32) outs(%other : !csr) -> !csr
  %0 = linalg.generic #sddmm ins(%L, %R, %S : !m, !m, !csr) outs(%zeros : !csr) {
  ^bb0(%l: f32, %r: f32, %s: f32, %sum: f32):
    %product = arith.mulf %l, %r : f32
    %term = arith.mulf %product, %s : f32
    %next = arith.addf %sum, %term : f32
    linalg.yield %next : f32
  } -> !csr
  return %0 : !csr
}

// CHECK-LABEL: func @another_body
//   CHECK-NOT: sparsewave.
func.func @another_body(%S: !csr, %L: !m, %R: !m) -> !csr {
  %zero = arith.constant 0.0 : f32
  %zeros = linalg.fill ins(%zero : f32) outs(%S : !csr) -> !csr
  %0 = linalg.generic #sddmm ins(%L, %R, %S : !m, !m, !csr) outs(%zeros : !csr) {
  ^bb0(%l: f32, %r: f32, %s: f32, %sum: f32):
    %product = arith.mulf %l, %r : f32
    %term = arith.mulf %product, %s : f32
    %next = arith.subf %sum, %term : f32
    linalg.yield %next : f32
  } -> !csr
  return %0 : !csr
}
