// Each option reaches its own operations. Row reduce and row-wise map never touch the columns.
// RUN: sparsewave-opt %s --convert-sparsewave-to-gpu='block-size=11 spmm-block-size=12 \
// RUN:   sddmm-block-size=13 row-reduction-block-size=14 rowwise-map-block-size=15 \
// RUN:   elementwise-block-size=16 position-block-size=17' --canonicalize | FileCheck %s

!i = memref<?xi32>
!f = memref<?xf32>
!m = memref<?x?xf32>

// CHECK-LABEL: @coo
// CHECK-COUNT-2: threads({{.*}} = %c11,
func.func @coo(%rows: !i, %columns: !i, %values: !f, %x: !f, %y: !f) {
  sparsewave.coo_spmv %rows, %columns, %values, %x, %y : !i, !i, !f, !f, !f
  return
}

// CHECK-LABEL: @spmm
// CHECK-COUNT-2: threads({{.*}} = %c12,
func.func @spmm(%offsets: !i, %columns: !i, %values: !f, %b: !m, %c: !m) {
  sparsewave.spmm %offsets, %columns, %values, %b, %c : !i, !i, !f, !m, !m
  sparsewave.bsr_spmm %offsets, %columns, %values, %b, %c block_size = 2 : !i, !i, !f, !m, !m
  return
}

// CHECK-LABEL: @sddmm
// CHECK: threads({{.*}} = %c13,
// CHECK: arith.mulf %{{.*}}, %arg5
func.func @sddmm(%offsets: !i, %columns: !i, %values: !f, %lhs: !m, %rhs: !m, %scale: f32) {
  sparsewave.sddmm %offsets, %columns, %values, %lhs, %rhs, %values {
  ^bb0(%value: f32, %dot: f32):
    %scaled = arith.mulf %dot, %scale : f32
    sparsewave.yield %scaled : f32
  } : !i, !i, !f, !m, !m, !f
  return
}

// CHECK-LABEL: @rows(
// CHECK-SAME: %arg1: memref
// CHECK-NOT: {{%arg1[^0-9]}}
// CHECK: threads({{.*}} = %c14,
// CHECK-NOT: {{%arg1[^0-9]}}
// CHECK: threads({{.*}} = %c15,
// CHECK-NOT: {{%arg1[^0-9]}}
// CHECK: return
func.func @rows(%offsets: !i, %columns: !i, %values: !f, %sums: !f) {
  sparsewave.csr_row_reduce %offsets, %columns, %values, %sums kind = "sum" : !i, !i, !f, !f
  sparsewave.csr_rowwise_map %offsets, %columns, %values, %sums, %values {
  ^bb0(%value: f32, %sum: f32):
    %share = arith.divf %value, %sum : f32
    sparsewave.yield %share : f32
  } : !i, !i, !f, !f, !f
  return
}

// CHECK-LABEL: @elementwise
// CHECK: threads({{.*}} = %c16,
// CHECK: "sum_count"
// CHECK: gpu.shuffle
// CHECK: "sum_scan_carries"
// CHECK: threads({{.*}} = %c16,
// CHECK: "sum"
func.func @elementwise(%o: !i, %c: !i, %v: !f, %out_o: !i, %out_c: !i, %out_v: !f, %nnz: !i) {
  sparsewave.csr_elementwise %o, %c, %v, %o, %c, %v, %out_o, %out_c, %out_v, %nnz kind = "add"
    {sparsewave.kernel_name = "sum"} : !i, !i, !f, !i, !i, !f, !i, !i, !f, !i
  return
}

// CHECK-LABEL: @parallel
// CHECK: threads({{.*}} = %c17,
// CHECK: threads({{.*}} = %c96,
func.func @parallel(%count: index, %out: memref<?xindex>) {
  sparsewave.position_parallel %count mapping = "block" {
  ^bb0(%worker: index, %participant: index, %participants: index):
    memref.store %worker, %out[%participant] : memref<?xindex>
  }
  sparsewave.position_parallel %count mapping = "wave" block_size = 96 {
  ^bb0(%worker: index, %participant: index, %participants: index):
    memref.store %worker, %out[%participant] : memref<?xindex>
  }
  return
}
