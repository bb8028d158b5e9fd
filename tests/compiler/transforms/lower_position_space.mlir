// RUN: sparsewave-opt %s --lower-sparsewave-position-space --canonicalize \
// RUN:   | FileCheck %s --implicit-check-not=sparsewave.

func.func private @visit(index, index)

// CHECK-LABEL: @split
// CHECK: return %c2, %c6
func.func @split() -> (index, index) {
  %position = arith.constant 70 : index
  %outer, %inner = sparsewave.position_split %position by 32 : index
  return %outer, %inner : index, index
}

// Ten positions from 3 on, among four workers: 3, 3, 2 and 2.
// CHECK-LABEL: @space
// CHECK: return %c6, %c9, %c11, %c13
func.func @space() -> (index, index, index, index) {
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %c4 = arith.constant 4 : index
  %c13 = arith.constant 13 : index
  %second_begin, %second_end = sparsewave.position_space %c3 to %c13 partition %c1 of %c4 : index
  %last_begin, %last_end = sparsewave.position_space %c3 to %c13 partition %c3 of %c4 : index
  return %second_begin, %second_end, %last_begin, %last_end : index, index, index, index
}

// The second worker is so far past the end that its first position would wrap around to 3.
// CHECK-LABEL: @chunks
// CHECK: scf.for %[[AT:.*]] = %c11 to %c13
// CHECK:   %[[INNER:.*]] = arith.subi %[[AT]], %c11
// CHECK:   call @visit(%[[AT]], %[[INNER]])
// CHECK-NOT: call @visit
func.func @chunks() {
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %c13 = arith.constant 13 : index
  %far = arith.constant 0x4000000000000000 : index
  sparsewave.position_for %c2 in %c3 to %c13 by 4 : index {
  ^bb0(%position: index, %inner: index):
    func.call @visit(%position, %inner) : (index, index) -> ()
  }
  sparsewave.position_for %far in %c3 to %c13 by 4 : index {
  ^bb0(%position: index, %inner: index):
    func.call @visit(%position, %inner) : (index, index) -> ()
  }
  return
}

// CHECK-LABEL: @reorder
// CHECK: scf.for %[[J:.*]] = %arg1 to %arg3
// CHECK:   scf.for %[[I:.*]] = %arg0 to %arg2
// CHECK:     call @visit(%[[I]], %[[J]])
func.func @reorder(%a: index, %b: index, %c: index, %d: index) {
  sparsewave.position_reorder lower (%a, %b) upper (%c, %d) order = [1, 0] {
  ^bb0(%i: index, %j: index):
    func.call @visit(%i, %j) : (index, index) -> ()
  }
  return
}

// Only the first runs: the second's worker is outside, and the third has an empty axis.
// CHECK-LABEL: @collapse
// CHECK: call @visit(%c2, %c4)
// CHECK-NOT: call @visit
func.func @collapse() {
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c4 = arith.constant 4 : index
  %c7 = arith.constant 7 : index
  %c15 = arith.constant 15 : index
  sparsewave.position_collapse %c7 in lower (%c1, %c2) upper (%c4, %c7) order = [1, 0] {
  ^bb0(%i: index, %j: index):
    func.call @visit(%i, %j) : (index, index) -> ()
  }
  sparsewave.position_collapse %c15 in lower (%c1, %c2) upper (%c4, %c7) order = [1, 0] {
  ^bb0(%i: index, %j: index):
    func.call @visit(%i, %j) : (index, index) -> ()
  }
  sparsewave.position_collapse %c1 in lower (%c1, %c2) upper (%c4, %c2) order = [0, 1] {
  ^bb0(%i: index, %j: index):
    func.call @visit(%i, %j) : (index, index) -> ()
  }
  return
}

// CHECK-LABEL: @coordinates
// CHECK-COUNT-2: scf.while
// CHECK: %[[COLUMN:.*]] = memref.load %arg1[%arg2]
// CHECK: arith.index_castui %[[COLUMN]]
func.func @coordinates(%offsets: memref<?xi32>, %columns: memref<?xi32>, %at: index)
    -> (index, index, index) {
  %same = sparsewave.csr_row_at_position %offsets at %at : memref<?xi32>
  %row, %column = sparsewave.csr_coordinates %offsets, %columns at %at
    : memref<?xi32>, memref<?xi32>
  return %same, %row, %column : index, index, index
}
