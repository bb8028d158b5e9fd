// RUN: sparsewave-opt %s --decompose-position-spmv --decompose-position-spmm --canonicalize --cse \
// RUN:   | FileCheck %s --implicit-check-not=gpu. --implicit-check-not=sparsewave.spm

!i = memref<?xi32>
!f = memref<?xf32>

// CHECK-LABEL: @spmv
// CHECK: %[[STORED:.*]] = memref.dim %arg2
// CHECK: sparsewave.position_reduce %c0 to %[[STORED]] into %arg4 kind = "sum"
// CHECK: ^bb0(%[[AT:.*]]: index):
// CHECK:   scf.if
// CHECK:     sparsewave.csr_coordinates %arg0, %arg1 at %[[AT]]
// CHECK:     arith.mulf
// CHECK:   sparsewave.yield
// CHECK: sparsewave.kernel_name = "product"
func.func @spmv(%offsets: !i, %columns: !i, %values: !f, %x: !f, %y: !f) {
  sparsewave.spmv %offsets, %columns, %values, %x, %y {sparsewave.kernel_name = "product"}
    : !i, !i, !f, !f, !f
  return
}

// CHECK-LABEL: @spmm
// CHECK: %[[FLAT:.*]] = memref.reinterpret_cast %arg4
// CHECK: sparsewave.position_reduce %c0 to %{{.*}} into
// CHECK: ^bb0(%[[PAIR:.*]]: index):
// CHECK-DAG: arith.remui %[[PAIR]], %c3
// CHECK-DAG: %[[AT:.*]] = arith.divui %[[PAIR]], %c3
// CHECK:     sparsewave.csr_coordinates %arg0, %arg1 at %[[AT]]
func.func @spmm(%offsets: !i, %columns: !i, %values: !f, %b: memref<?x3xf32>, %c: memref<?x3xf32>) {
  sparsewave.spmm %offsets, %columns, %values, %b, %c : !i, !i, !f, memref<?x3xf32>, memref<?x3xf32>
  return
}

// CHECK-LABEL: @no_rows
// CHECK-NOT: csr_coordinates
func.func @no_rows(%offsets: memref<1xi32>, %columns: !i, %values: !f, %x: !f, %y: memref<0xf32>) {
  sparsewave.spmv %offsets, %columns, %values, %x, %y : memref<1xi32>, !i, !f, !f, memref<0xf32>
  return
}
