// RUN: sparsewave-opt %s --convert-sparsewave-to-gpu --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s

// CHECK-LABEL: func @column_maxima
//       CHECK: memref.generic_atomic_rmw
//       CHECK: arith.maxsi
func.func @column_maxima(%a: memref<?xi32>, %b: memref<?xi32>, %c: memref<?xi32>, %out: memref<?xi32>) {
  %lowest = arith.constant -2147483648 : i32
  sparsewave.compute %a, %b, %c into %out kind = "scatter" identity (%lowest) {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index, %value: i32):
    sparsewave.yield %column, %value : index, i32
  } combine {
  ^bb0(%left: i32, %right: i32):
    %most = arith.maxsi %left, %right : i32
    sparsewave.yield %most : i32
  } : memref<?xi32>, memref<?xi32>, memref<?xi32>, memref<?xi32>, i32
  return
}

// -----

func.func @too_few_indices(%a: memref<?xi32>, %b: memref<?xi32>, %out: memref<?x?xindex>) {
  // expected-error @+1 {{is a scatter, so its term must yield (index, index, index)}}
  sparsewave.compute %a, %b into %out kind = "scatter" {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index):
    sparsewave.yield %row, %entry : index, index
  } : memref<?xi32>, memref<?xi32>, memref<?x?xindex>
  return
}

// -----

func.func @reads_another_element(%a: memref<?xi32>, %b: memref<?xi32>, %out: memref<?xf32>) {
  // expected-error @+1 {{output #0 is also an input}}
  sparsewave.compute %a, %b into %out kind = "scatter" {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index):
    %other = memref.load %out[%row] : memref<?xf32>
    sparsewave.yield %column, %other : index, f32
  } : memref<?xi32>, memref<?xi32>, memref<?xf32>
  return
}
