// RUN: sparsewave-opt %s --split-input-file --verify-diagnostics

func.func @f(%n: index) {
  %c-1 = arith.constant -1 : index
  // expected-error @+1 {{'position' must not be negative, but is -1}}
  %a, %b = sparsewave.position_split %c-1 by 2 : index
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @+1 {{'factor' must be at least 1, but is -3}}
  %a, %b = sparsewave.position_split %n by -3 : index
  return
}

// -----

func.func @f(%n: index) {
  %c-1 = arith.constant -1 : index
  // expected-error @+1 {{'lower' must not be negative, but is -1}}
  %a, %b = sparsewave.position_space %c-1 to %n partition %n of %n : index
  return
}

// -----

func.func @f(%n: index) {
  %c5 = arith.constant 5 : index
  %c4 = arith.constant 4 : index
  // expected-error @+1 {{'lower' must not exceed 'upper', 4, but is 5}}
  %a, %b = sparsewave.position_space %c5 to %c4 partition %n of %n : index
  return
}

// -----

func.func @f(%n: index) {
  %c0 = arith.constant 0 : index
  // expected-error @+1 {{'count' must be at least 1, but is 0}}
  %a, %b = sparsewave.position_space %n to %n partition %n of %c0 : index
  return
}

// -----

func.func @f(%n: index) {
  %c4 = arith.constant 4 : index
  // expected-error @+1 {{'worker' must be less than 'count', 4, but is 4}}
  %a, %b = sparsewave.position_space %n to %n partition %c4 of %c4 : index
  return
}

// -----

func.func @f(%n: index) {
  %c-2 = arith.constant -2 : index
  // expected-error @+1 {{'worker' must not be negative, but is -2}}
  sparsewave.position_for %c-2 in %n to %n by 2 : index {
  ^bb0(%i0: index, %i1: index):
  }
  return
}

// -----

func.func @f(%n: index) {
  %c3 = arith.constant 3 : index
  %c2 = arith.constant 2 : index
  // expected-error @+1 {{'lower' must not exceed 'upper', 2, but is 3}}
  sparsewave.position_for %n in %c3 to %c2 by 2 : index {
  ^bb0(%i0: index, %i1: index):
  }
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @+1 {{'factor' must be at least 1, but is 0}}
  sparsewave.position_for %n in %n to %n by 0 : index {
  ^bb0(%i0: index, %i1: index):
  }
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @+1 {{region must take (index, index), but takes ()}}
  sparsewave.position_for %n in %n to %n by 2 : index {}
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @+1 {{region must yield (), but yields (index)}}
  sparsewave.position_for %n in %n to %n by 2 : index {
  ^bb0(%i0: index, %i1: index):
    sparsewave.yield %n : index
  }
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @+1 {{must have at least two axes, but has 1}}
  sparsewave.position_reorder lower (%n) upper (%n) order = [0] {
  ^bb0(%i0: index):
  }
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @+1 {{'upper' must have as many bounds as 'lower', 2, but has 1}}
  sparsewave.position_reorder lower (%n, %n) upper (%n) order = [0, 1] {
  ^bb0(%i0: index, %i1: index):
  }
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @+1 {{'order' must be a permutation of 0 to 1, but is [1, 1]}}
  sparsewave.position_reorder lower (%n, %n) upper (%n, %n) order = [1, 1] {
  ^bb0(%i0: index, %i1: index):
  }
  return
}

// -----

func.func @f(%n: index) {
  %c-1 = arith.constant -1 : index
  // expected-error @+1 {{'lower[1]' must not be negative, but is -1}}
  sparsewave.position_collapse %n in lower (%n, %c-1) upper (%n, %n) order = [0, 1] {
  ^bb0(%i0: index, %i1: index):
  }
  return
}

// -----

func.func @f(%n: index) {
  %c2 = arith.constant 2 : index
  %c1 = arith.constant 1 : index
  // expected-error @+1 {{'lower[1]' must not exceed 'upper[1]', 1, but is 2}}
  sparsewave.position_collapse %n in lower (%n, %c2) upper (%n, %c1) order = [0, 1] {
  ^bb0(%i0: index, %i1: index):
  }
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @+1 {{'mapping' must be "thread" or "wave" or "block", but is "grid"}}
  sparsewave.position_parallel %n mapping = "grid" {
  ^bb0(%i0: index, %i1: index, %i2: index):
  }
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @+1 {{'block_size' must be between 1 and 1024, but is 1025}}
  sparsewave.position_parallel %n mapping = "wave" block_size = 1025 {
  ^bb0(%i0: index, %i1: index, %i2: index):
  }
  return
}

// -----

func.func @f(%n: index) {
  %c-1 = arith.constant -1 : index
  // expected-error @+1 {{'count' must not be negative, but is -1}}
  sparsewave.position_parallel %c-1 mapping = "wave" {
  ^bb0(%i0: index, %i1: index, %i2: index):
  }
  return
}

// -----

func.func @f(%n: index, %out: memref<?xi32>) {
  // expected-error @+1 {{'out' must have floating-point elements, but has i32}}
  sparsewave.position_reduce %n to %n into %out kind = "sum" {
  ^bb0(%i0: index):
  } : index, memref<?xi32>
  return
}

// -----

func.func @f(%n: index, %out: memref<2x2xf32>) {
  // expected-error @+1 {{'out' must be a rank-1 memref}}
  sparsewave.position_reduce %n to %n into %out kind = "sum" {
  ^bb0(%i0: index):
  } : index, memref<2x2xf32>
  return
}

// -----

func.func @f(%n: index, %out: memref<2xf32>) {
  // expected-error @+1 {{'kind' must be "sum", but is "max"}}
  sparsewave.position_reduce %n to %n into %out kind = "max" {
  ^bb0(%i0: index):
  } : index, memref<2xf32>
  return
}

// -----

func.func @f(%n: index, %out: memref<2xf32>) {
  // expected-error @+1 {{region must yield (index, f32), but yields ()}}
  sparsewave.position_reduce %n to %n into %out kind = "sum" {
  ^bb0(%i0: index):
  } : index, memref<2xf32>
  return
}

// -----

func.func @f(%o: memref<1xi32>) {
  %c0 = arith.constant 0 : index
  // expected-error @+1 {{the length of 'offsets' must be at least 2, but is 1}}
  %r = sparsewave.csr_row_at_position %o at %c0 : memref<1xi32>
  return
}

// -----

func.func @f(%o: memref<3xi32>) {
  %c3 = arith.constant 3 : index
  // expected-error @+1 {{'position' must be less than the length of 'columns', 3, but is 3}}
  %r, %c = sparsewave.csr_coordinates %o, %o at %c3 : memref<3xi32>, memref<3xi32>
  return
}
