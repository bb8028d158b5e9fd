// RUN: sparsewave-opt %s --canonicalize | FileCheck %s
// RUN: sparsewave-opt %s --pass-pipeline='builtin.module(func.func(cse))' | FileCheck %s

// CHECK-LABEL: @dead
// CHECK-NEXT: sparsewave.position_split %arg0 by 8
// CHECK-NEXT: return
func.func @dead(%p: index, %offsets: memref<?xi32>) -> index {
  %outer, %inner = sparsewave.position_split %p by 4 : index
  %sum = arith.addi %outer, %inner : index
  %row = sparsewave.csr_row_at_position %offsets at %sum : memref<?xi32>
  %kept:2 = sparsewave.position_split %p by 8 : index
  return %kept#1 : index
}
