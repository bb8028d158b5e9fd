// RUN: sparsewave-opt %s --convert-linalg-spmv-to-sparsewave | FileCheck %s

#csr = #sparse_tensor.encoding<{ map = (i, j) -> (i : dense, j : compressed), posWidth = 32, crdWidth = 32 }>
#mixed = #sparse_tensor.encoding<{ map = (i, j) -> (i : dense, j : compressed), posWidth = 64, crdWidth = 16 }>
#coo = #sparse_tensor.encoding<{ map = (i, j) -> (i : compressed(nonunique), j : singleton) }>
#soa = #sparse_tensor.encoding<{ map = (i, j) -> (i : compressed(nonunique), j : singleton(soa)) }>
#csc = #sparse_tensor.encoding<{ map = (i, j) -> (j : dense, i : compressed) }>
#dcsr = #sparse_tensor.encoding<{ map = (i, j) -> (i : compressed, j : compressed) }>
#sparse_vector = #sparse_tensor.encoding<{ map = (i) -> (i : compressed) }>
!csr = tensor<4x4xf32, #csr>
!v = tensor<4xf32>

#matvec = {
  indexing_maps = [affine_map<(i, k) -> (i, k)>, affine_map<(i, k) -> (k)>, affine_map<(i, k) -> (i)>],
  iterator_types = ["parallel", "reduction"]
}

// CHECK-LABEL: func @named
//  CHECK-SAME: (%[[A:[^:]*]]: {{.*}}, %[[X:[^:]*]]: tensor<4xf32>, %[[Y:[^:]*]]: tensor<4xf32>)
//       CHECK: %[[CLAIMED:.*]] = linalg.fill {{.*}} outs(%[[Y]]
//  CHECK-NEXT: %[[OUT:.*]] = bufferization.to_buffer %[[CLAIMED]] :
//  CHECK-NEXT: %[[OFFSETS:.*]] = sparse_tensor.positions %[[A]]{{.*}}level = 1
//  CHECK-NEXT: %[[COLUMNS:.*]] = sparse_tensor.coordinates %[[A]]{{.*}}level = 1
//  CHECK-NEXT: %[[VALUES:.*]] = sparse_tensor.values %[[A]]
//  CHECK-NEXT: %[[IN:.*]] = bufferization.to_buffer %[[X]] read_only
//  CHECK-NEXT: sparsewave.spmv %[[OFFSETS]], %[[COLUMNS]], %[[VALUES]], %[[IN]], %[[OUT]] {sparsewave.kernel_name = "mine"}
//  CHECK-NEXT: %[[WRITTEN:.*]] = bufferization.to_tensor %[[OUT]] restrict
//  CHECK-NEXT: %[[RESULT:.*]] = linalg.copy ins(%[[WRITTEN]] {{.*}} outs(%[[CLAIMED]]
//  CHECK-NEXT: return %[[RESULT]]
func.func @named(%A: !csr, %x: !v, %y: !v) -> !v {
  %zero = arith.constant 0.0 : f32
  %zeros = linalg.fill ins(%zero : f32) outs(%y : !v) -> !v
  %0 = linalg.matvec {sparsewave.kernel_name = "mine"} ins(%A, %x : !csr, !v) outs(%zeros : !v) -> !v
  return %0 : !v
}

// The loops, the inputs, and the operands of both operations are the other way round.
// CHECK-LABEL: func @commuted
//       CHECK: sparsewave.spmv
func.func @commuted(%A: !csr, %x: !v, %y: !v) -> !v {
  %zero = arith.constant 0.0 : f32
  %zeros = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      outs(%y : !v) {
  ^bb0(%old: f32):
    linalg.yield %zero : f32
  } -> !v
  %0 = linalg.generic {
    indexing_maps = [affine_map<(k, i) -> (k)>, affine_map<(k, i) -> (i, k)>, affine_map<(k, i) -> (i)>],
    iterator_types = ["reduction", "parallel"]
  } ins(%x, %A : !v, !csr) outs(%zeros : !v) {
  ^bb0(%b: f32, %a: f32, %sum: f32):
    %product = arith.mulf %b, %a : f32
    %next = arith.addf %product, %sum : f32
    linalg.yield %next : f32
  } -> !v
  return %0 : !v
}

// CHECK-LABEL: func @encodings
//       CHECK: sparsewave.coo_spmv {{.*}} : memref<?xindex, strided<[?], offset: ?>>, memref<?xindex, strided
//       CHECK: sparsewave.coo_spmv
//       CHECK: arith.extui {{.*}} : i16 to i64
//       CHECK: sparsewave.spmv {{.*}} : memref<?xi64>, memref<?xi64>
//  CHECK-NEXT: memref.dealloc
func.func @encodings(%A: tensor<?x4xf32, #coo>, %B: tensor<4x4xf32, #soa>,
                     %C: tensor<4x4xf32, #mixed>, %x: !v) -> (tensor<?xf32>, !v, !v) {
  %zeros = arith.constant dense<0.0> : !v
  %cast = tensor.cast %zeros : !v to tensor<?xf32>
  %0 = linalg.matvec ins(%A, %x : tensor<?x4xf32, #coo>, !v) outs(%cast : tensor<?xf32>) -> tensor<?xf32>
  %1 = linalg.matvec ins(%B, %x : tensor<4x4xf32, #soa>, !v) outs(%zeros : !v) -> !v
  %2 = linalg.matvec ins(%C, %x : tensor<4x4xf32, #mixed>, !v) outs(%zeros : !v) -> !v
  return %0, %1, %2 : tensor<?xf32>, !v, !v
}

// CHECK-LABEL: func @other_operands
//   CHECK-NOT: sparsewave.
func.func @other_operands(%A: !csr, %csc: tensor<4x4xf32, #csc>, %dcsr: tensor<4x4xf32, #dcsr>,
                          %dense: tensor<4x4xf32>, %integers: tensor<4x4xi32, #csr>, %x: !v,
                          %half: tensor<4xf16>, %sparse: tensor<4xf32, #sparse_vector>) {
  %zeros = arith.constant dense<0.0> : !v
  %none = arith.constant dense<0> : tensor<4xi32>
  %0 = linalg.matvec ins(%csc, %x : tensor<4x4xf32, #csc>, !v) outs(%zeros : !v) -> !v
  %1 = linalg.matvec ins(%dcsr, %x : tensor<4x4xf32, #dcsr>, !v) outs(%zeros : !v) -> !v
  %2 = linalg.matvec ins(%dense, %x : tensor<4x4xf32>, !v) outs(%zeros : !v) -> !v
  %3 = linalg.matvec ins(%A, %half : !csr, tensor<4xf16>) outs(%zeros : !v) -> !v
  %4 = linalg.matvec ins(%A, %sparse : !csr, tensor<4xf32, #sparse_vector>) outs(%zeros : !v) -> !v
  %5 = linalg.matvec ins(%integers, %none : tensor<4x4xi32, #csr>, tensor<4xi32>)
                     outs(%none : tensor<4xi32>) -> tensor<4xi32>
  return
}

// CHECK-LABEL: func @other_outputs
//   CHECK-NOT: sparsewave.
func.func @other_outputs(%A: !csr, %x: !v, %y: !v, %unknown: f32) {
  %negative = arith.constant dense<-0.0> : !v
  %one = arith.constant 1.0 : f32
  %ones = linalg.fill ins(%one : f32) outs(%y : !v) -> !v
  %unknowns = linalg.fill ins(%unknown : f32) outs(%y : !v) -> !v
  %empty = tensor.empty() : !v
  %0 = linalg.matvec ins(%A, %x : !csr, !v) outs(%y : !v) -> !v
  %1 = linalg.matvec ins(%A, %x : !csr, !v) outs(%negative : !v) -> !v
  %2 = linalg.matvec ins(%A, %x : !csr, !v) outs(%ones : !v) -> !v
  %3 = linalg.matvec ins(%A, %x : !csr, !v) outs(%unknowns : !v) -> !v
  %4 = linalg.matvec ins(%A, %x : !csr, !v) outs(%empty : !v) -> !v
  return
}

// CHECK-LABEL: func @other_computations
//   CHECK-NOT: sparsewave.
func.func @other_computations(%A: !csr, %x: !v) {
  %zeros = arith.constant dense<0.0> : !v
  %difference = linalg.generic #matvec ins(%A, %x : !csr, !v) outs(%zeros : !v) {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    %product = arith.mulf %a, %b : f32
    %next = arith.subf %sum, %product : f32
    linalg.yield %next : f32
  } -> !v
  %squares = linalg.generic #matvec ins(%A, %x : !csr, !v) outs(%zeros : !v) {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    %product = arith.mulf %a, %a : f32
    %next = arith.addf %sum, %product : f32
    linalg.yield %next : f32
  } -> !v
  %noisy = linalg.generic #matvec ins(%A, %x : !csr, !v) outs(%zeros : !v) {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    vector.print %a : f32
    %product = arith.mulf %a, %b : f32
    %next = arith.addf %sum, %product : f32
    linalg.yield %next : f32
  } -> !v
  %transposed = linalg.generic {
    indexing_maps = [affine_map<(i, k) -> (k, i)>, affine_map<(i, k) -> (k)>, affine_map<(i, k) -> (i)>],
    iterator_types = ["parallel", "reduction"]
  } ins(%A, %x : !csr, !v) outs(%zeros : !v) {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    %product = arith.mulf %a, %b : f32
    %next = arith.addf %sum, %product : f32
    linalg.yield %next : f32
  } -> !v
  return
}
