// RUN: sparsewave-opt %s --split-input-file --verify-diagnostics --convert-sparsewave-to-gpu
// RUN: sparsewave-opt %s --split-input-file --verify-diagnostics --decompose-position-spmv \
// RUN:   --decompose-position-spmm --convert-sparsewave-to-gpu

!i = memref<?xi32>
!f = memref<?xf32>
func.func @spmv(%offsets: !i, %columns: !i, %values: !f, %x: !f) {
  // expected-error @+1 {{'y' is the same memref as 'x'}}
  sparsewave.spmv %offsets, %columns, %values, %x, %x : !i, !i, !f, !f, !f
  return
}

// -----

!i = memref<?xi32>
!f = memref<?xf32>
!m = memref<?x?xf32>
func.func @spmm(%offsets: !i, %columns: !i, %values: !f, %b: !m) {
  // expected-error @+1 {{'c' is the same memref as 'b'}}
  sparsewave.spmm %offsets, %columns, %values, %b, %b : !i, !i, !f, !m, !m
  return
}

// -----

!i = memref<?xi32>
!f = memref<?xf32>
func.func @map(%offsets: !i, %columns: !i, %values: !f, %per_row: !f) {
  // expected-error @+1 {{'out' is the same memref as 'per_row'}}
  sparsewave.csr_rowwise_map %offsets, %columns, %values, %per_row, %per_row {
  ^bb0(%value: f32, %row: f32):
    sparsewave.yield %row : f32
  } : !i, !i, !f, !f, !f
  return
}
