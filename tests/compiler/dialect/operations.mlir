// RUN: sparsewave-opt %s | sparsewave-opt | FileCheck %s
// RUN: sparsewave-opt %s --mlir-print-op-generic | sparsewave-opt | FileCheck %s
// RUN: sparsewave-opt %s --mlir-print-op-generic | FileCheck %s --check-prefix=GENERIC \
// RUN:   --implicit-check-not='}, {'
// RUN: sparsewave-opt %s --inline --symbol-dce -o %t

!i = memref<?xi32>
!f = memref<?xf32>
!m = memref<?x?xf32>

// CHECK-LABEL: @products
func.func @products(%o: !i, %c: !i, %v: !f, %x: memref<?xf32, strided<[2], offset: ?>>, %b: !m) {
  // CHECK: sparsewave.spmv %arg0, %arg1, %arg2, %arg3, %arg2 {sparsewave.kernel_name = "k"} : memref<?xi32>, memref<?xi32>, memref<?xf32>, memref<?xf32, strided<[2], offset: ?>>, memref<?xf32>
  sparsewave.spmv %o, %c, %v, %x, %v {sparsewave.kernel_name = "k"}
      : !i, !i, !f, memref<?xf32, strided<[2], offset: ?>>, !f
  // CHECK: sparsewave.coo_spmv %arg0, %arg1, %arg2, %arg2, %arg2 {sparsewave.flag} : memref
  sparsewave.coo_spmv %o, %c, %v, %v, %v {sparsewave.flag} : !i, !i, !f, !f, !f loc("a":1:2)
  // CHECK: sparsewave.spmm %arg0, %arg1, %arg2, %arg4, %arg4 {note = "sparsewave.spmv { // "} : memref
  sparsewave.spmm %o, %c, // A comment: sparsewave.spmv {
      %v, %b, %b {note = "sparsewave.spmv { // "} : !i, !i, !f, !m, !m
  // CHECK: sparsewave.bsr_spmm %arg0, %arg1, %arg2, %arg4, %arg4 block_size = 2 {a = [1, {b}]} : memref
  // GENERIC: "sparsewave.bsr_spmm"({{.*}}) <{blockSize = 2 : i64}> {a = [1, {b}]} : (
  sparsewave.bsr_spmm %o, %c, %v, %b, %b block_size = 2 {a = [1, {b}]} : !i, !i, !f, !m, !m
  // CHECK: sparsewave.sddmm %arg0, %arg1, %arg2, %arg4, %arg4, %arg2 {
  // CHECK-NEXT: ^bb0(%[[A:.*]]: f32, %[[B:.*]]: f32):
  // CHECK-NEXT: %[[P:.*]] = arith.mulf %[[A]], %[[B]]
  // CHECK-NEXT: sparsewave.yield {y} %[[P]] : f32
  // CHECK-NEXT: } {tag} : memref<?xi32>,
  sparsewave.sddmm %o, %c, %v, %b, %b, %v {
  ^bb0(%value: f32, %dot: f32):
    %p = arith.mulf %value, %dot : f32
    sparsewave.yield {y} %p : f32
  } {tag} : !i, !i, !f, !m, !m, !f
  return
}

// CHECK-LABEL: @rows
func.func @rows(%o: !i, %v: !f, %nnz: memref<1xi32>) {
  // CHECK: sparsewave.csr_row_reduce %arg0, %arg0, %arg1, %arg1 kind = "max" : memref
  sparsewave.csr_row_reduce %o, %o, %v, %v kind = "max" : !i, !i, !f, !f
  // CHECK: sparsewave.csr_rowwise_map %arg0, %arg0, %arg1, %arg1, %arg1 {
  // CHECK: } : memref
  sparsewave.csr_rowwise_map %o, %o, %v, %v, %v {
  ^bb0(%value: f32, %row: f32):
    %e = math.exp %value : f32
    sparsewave.yield %e : f32
  } : !i, !i, !f, !f, !f
  // CHECK: sparsewave.csr_elementwise {{.*}}, %arg2 kind = "add" : memref
  sparsewave.csr_elementwise %o, %o, %v, %o, %o, %v, %o, %o, %v, %nnz kind = "add"
      : !i, !i, !f, !i, !i, !f, !i, !i, !f, memref<1xi32>
  return
}

// CHECK-LABEL: @positions
func.func @positions(%a: index, %b: index, %w: index, %o: !i, %out: !f, %v: f32) {
  // CHECK: %[[S:.*]]:2 = sparsewave.position_split %arg0 by 32 : index
  %outer, %inner = sparsewave.position_split %a by 0x20 : index
  // CHECK: sparsewave.position_space %arg0 to %arg1 partition %[[S]]#0 of %[[S]]#1 {k} : index
  %share:2 = sparsewave.position_space %a to %b partition %outer of %inner {k} : index
  // CHECK: sparsewave.position_for %arg2 in %arg0 to %arg1 by 4 : index {
  // CHECK-NEXT: ^bb0(%[[P:.*]]: index, %{{.*}}: index):
  // CHECK-NEXT: = sparsewave.csr_row_at_position %arg3 at %[[P]] : memref<?xi32>
  // CHECK-NEXT: = sparsewave.csr_coordinates %arg3, %arg3 at %[[P]] : memref<?xi32>, memref<?xi32>
  // CHECK-NEXT: } {tag}
  // GENERIC: "sparsewave.position_for"({{.*}}) <{factor = 4 : i64}> ({
  // GENERIC: "sparsewave.yield"() : () -> ()
  sparsewave.position_for %w in %a to %b by 4 : index {
  ^bb0(%p: index, %i: index):
    %row = sparsewave.csr_row_at_position %o at %p : !i
    %r, %c = sparsewave.csr_coordinates %o, %o at %p : !i, !i
  } {tag}
  // CHECK: sparsewave.position_reorder lower (%arg0, %arg0) upper (%arg1, %arg1) order = [1, 0] {
  // CHECK: sparsewave.position_collapse %arg2 in lower (%arg0, %arg0) upper (%{{.*}}) order = [0, 1] {
  // GENERIC: <{operandSegmentSizes = array<i32: 2, 2>, order = array<i64: 1, 0>}>
  // GENERIC: <{operandSegmentSizes = array<i32: 1, 2, 2>, order = array<i64: 0, 1>}>
  sparsewave.position_reorder lower (%a, %a) upper (%b, %b) order = [1, 0] {
  ^bb0(%i: index, %j: index):
    sparsewave.position_collapse %w in lower (%a, %a) upper (%i, %j) order = [0, 1] {
    ^bb0(%k: index, %l: index):
      sparsewave.yield
    }
  }
  // CHECK: sparsewave.position_parallel %arg0 mapping = "wave" block_size = 128 {
  sparsewave.position_parallel %a mapping = "wave" block_size = 128 {
  ^bb0(%worker: index, %lane: index, %lanes: index):
  }
  // CHECK: sparsewave.position_parallel %arg0 mapping = "block" {
  "sparsewave.position_parallel"(%a) ({
  ^bb0(%worker: index, %thread: index, %threads: index):
    "sparsewave.yield"() : () -> ()
  }) {mapping = "block"} : (index) -> ()
  // CHECK: sparsewave.position_reorder lower (%arg0, %arg0) upper (%arg1, %arg1) order = [1, 0] {
  "sparsewave.position_reorder"(%a, %a, %b, %b)
      <{operandSegmentSizes = array<i32: 2, 2>, order = [1 : i32, 0 : i32]}> ({
  ^bb0(%i: index, %j: index):
  }) : (index, index, index, index) -> ()
  // CHECK: sparsewave.position_reduce %arg0 to %{{.*}}#1 into %arg4 kind = "sum" {
  // CHECK: sparsewave.yield %{{.*}}, %arg5 : index, f32
  // CHECK-NEXT: } : index, memref<?xf32>
  sparsewave.position_reduce %a to %share#1 into %out kind = "sum" {
  ^bb0(%p: index):
    sparsewave.yield %p, %v : index, f32
  } : index, !f
  return
}

// CHECK-LABEL: @dense
func.func @dense(%s: f32, %from: !m, %to: memref<?x?xf16>, %v: !f, %i: !i) {
  // CHECK: sparsewave.axpby %arg0, %arg1, %arg0, %arg2 : f32, memref<?x?xf32>, f32, memref<?x?xf16>
  sparsewave.axpby %s, %from, %s, %to : f32, !m, f32, memref<?x?xf16>
  // CHECK: sparsewave.gather %arg3, %arg4, %arg3 : memref
  sparsewave.gather %v, %i, %v : !f, !i, !f
  return
}
