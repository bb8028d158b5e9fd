// RUN: sparsewave-opt %s --generalize-sparsewave-named-ops | FileCheck %s
// RUN: sparsewave-opt %s \
// RUN:   --generalize-sparsewave-named-ops='mapping=wave-per-position block-size=64' \
// RUN:   | FileCheck %s --check-prefix=POSITION
// RUN: sparsewave-opt %s --generalize-sparsewave-named-ops --canonicalize --cse \
// RUN:   | sparsewave-opt --convert-sparsewave-to-gpu \
// RUN:   | FileCheck %s --check-prefix=GPU --implicit-check-not=sparsewave.compute

// GPU-COUNT-6: gpu.launch

!i = memref<?xi32>
!v = memref<?xf32>
!h = memref<?xf16>
!m = memref<?x?xf32>

// CHECK-LABEL: @spmv
// CHECK:      %[[ZERO:.*]] = arith.constant 0.0
// CHECK:      sparsewave.compute %arg0, %arg1, %arg2 into %arg4 kind = "reduce" identity (%[[ZERO]])
// CHECK-NEXT: ^bb0(%arg5: index, %[[COLUMN:arg6]]: index, {{.*}}, %[[VALUE:arg[0-9]+]]: f32):
// CHECK-NEXT:   %[[X:.*]] = memref.load %arg3[%[[COLUMN]]]
// CHECK-NEXT:   arith.mulf %[[VALUE]], %[[X]]
// CHECK:      } combine {
// CHECK:        arith.addf
// CHECK:      } {block_size = 256 : i64, sparsewave.kernel_name = "k", traversal = "thread-per-row"}
// POSITION-LABEL: @spmv
// POSITION:       block_size = 64 {{.*}} traversal = "wave-per-position"
func.func @spmv(%offsets: !i, %columns: !i, %values: !v, %x: !v, %y: !v) {
  sparsewave.spmv %offsets, %columns, %values, %x, %y {sparsewave.kernel_name = "k"}
    : !i, !i, !v, !v, !v
  return
}

// Halves are summed in f32, which an atomic add into the output could not do.
// CHECK-LABEL: @halves
// CHECK-COUNT-2: arith.extf
// CHECK:         arith.addf {{.*}} : f32
// POSITION-LABEL: @halves
// POSITION:       traversal = "wave-per-row"
func.func @halves(%offsets: !i, %columns: !i, %values: !h, %x: !h, %y: !h) {
  sparsewave.spmv %offsets, %columns, %values, %x, %y : !i, !i, !h, !h, !h
  return
}

// CHECK-LABEL: @bsr
// CHECK:       bsr_size = 2
func.func @bsr(%offsets: !i, %columns: !i, %values: !v, %b: !m, %c: !m) {
  sparsewave.bsr_spmm %offsets, %columns, %values, %b, %c block_size = 2 : !i, !i, !v, !m, !m
  return
}

// CHECK-LABEL: @row_max
// CHECK:       arith.constant 0xFF800000
// CHECK:       } combine {
// CHECK:         arith.maximumf
func.func @row_max(%offsets: !i, %columns: !i, %values: !v, %out: !v) {
  sparsewave.csr_row_reduce %offsets, %columns, %values, %out kind = "max" : !i, !i, !v, !v
  return
}

// CHECK-LABEL: @sddmm
// CHECK:       into %arg2 kind = "map"
// CHECK:         %[[DOT:.*]] = sparsewave.contract
// CHECK:         arith.subf %{{.*}}, %[[DOT]]
func.func @sddmm(%offsets: !i, %columns: !i, %values: !v, %lhs: !m, %rhs: !m) {
  sparsewave.sddmm %offsets, %columns, %values, %lhs, %rhs, %values {
  ^bb0(%value: f32, %dot: f32):
    %error = arith.subf %value, %dot : f32
    sparsewave.yield %error : f32
  } : !i, !i, !v, !m, !m, !v
  return
}

// CHECK-LABEL: @attention
// CHECK:       sparsewave.compute %arg0, %arg1 into %arg5 kind = "softmax"
// CHECK:         %[[DOT:.*]] = sparsewave.contract
// CHECK:         %[[SCORE:.*]] = arith.mulf %[[DOT]], %arg4
// CHECK:         %[[MESSAGE:.*]] = memref.load %arg3
// CHECK:         sparsewave.yield %[[SCORE]], %[[MESSAGE]]
// CHECK:       traversal = "wave-per-row-panel"
func.func @attention(%offsets: !i, %columns: !i, %q: !m, %v: !m, %scale: f32, %out: !m) {
  sparsewave.attention %offsets, %columns, %q, %q, %v, %scale, %out : !i, !i, !m, !m, !m, f32, !m
  return
}
