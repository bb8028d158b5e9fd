// RUN: sparsewave-opt %s | sparsewave-opt | FileCheck %s
// RUN: sparsewave-opt %s --mlir-print-op-generic | sparsewave-opt | FileCheck %s
// RUN: sparsewave-opt %s --canonicalize --cse --inline --symbol-dce | FileCheck %s

!i = memref<?xi32>
!v = memref<?xf32>
!m = memref<?x?xf32>

// CHECK-LABEL: @reduce
// CHECK:      sparsewave.compute %arg0, %arg1, %arg2 into %arg3 kind = "reduce" identity (%arg4) {
// CHECK:      } combine {
// CHECK:        arith.minimumf
// CHECK:      } epilogue {
// CHECK:        arith.negf
// CHECK:      } {block_size = 64 : i64, traversal = "wave-per-row"}
// CHECK-SAME:   : memref<?xi32>, memref<?xi32>, memref<?xf32>, memref<?xf32>, f32
func.func @reduce(%offsets: !i, %columns: !i, %values: !v, %y: !v, %inf: f32) {
  sparsewave.compute %offsets, %columns, %values into %y kind = "reduce" identity (%inf) {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index, %value: f32):
    sparsewave.yield %value : f32
  } combine {
  ^bb0(%a: f32, %b: f32):
    %least = arith.minimumf %a, %b : f32
    sparsewave.yield %least : f32
  } epilogue {
  ^bb0(%row: index, %head: index, %feature: index, %total: f32):
    %negated = arith.negf %total : f32
    sparsewave.yield %negated : f32
  } {traversal = "wave-per-row", block_size = 64} : !i, !i, !v, !v, f32
  return
}

// CHECK-LABEL: @map
// CHECK:      sparsewave.compute %arg0, %arg1 into %arg3 kind = "map" {
// CHECK:        %[[SUM:.*]] = sparsewave.contract %arg4 {
// CHECK:        } : f32
// CHECK-NEXT:   sparsewave.yield %[[SUM]] : f32
// CHECK-NEXT: } {arrays = ["rows", "columns"]} : memref<?xi32>, memref<?xi32>, memref<?xf32>
func.func @map(%rows: !i, %columns: !i, %x: !m, %out: !v, %zero: f32) {
  sparsewave.compute %rows, %columns into %out kind = "map" {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index):
    %sum = sparsewave.contract %zero {
    ^bb0(%k: index):
      %element = memref.load %x[%column, %k] : !m
      sparsewave.yield %element : f32
    } : f32
    sparsewave.yield %sum : f32
  } {arrays = ["rows", "columns"]} : !i, !i, !v
  return
}

// An epilogue may follow the term directly.
// CHECK-LABEL: @softmax
// CHECK:      sparsewave.compute %arg0, %arg1, %arg2 into %arg3, %arg4 kind = "softmax" {
// CHECK-NOT:  combine
// CHECK:      } epilogue {
// CHECK:      } {heads = true} : memref<?xi32>
func.func @softmax(%offsets: !i, %columns: !i, %values: !v, %peaks: !m, %sums: !m) {
  sparsewave.compute %offsets, %columns, %values into %peaks, %sums kind = "softmax" {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index, %value: f32):
    sparsewave.yield %value : f32
  } epilogue {
  ^bb0(%row: index, %head: index, %feature: index, %peak: f32, %sum: f32):
    sparsewave.yield %peak, %sum : f32, f32
  } {heads = true} : !i, !i, !v, !m, !m
  return
}
