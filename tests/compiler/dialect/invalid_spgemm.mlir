// RUN: sparsewave-opt %s --split-input-file --verify-diagnostics

!i = memref<?xi32>
func.func @f(%a: memref<5xi32>, %b: !i, %c: memref<4xi32>) {
  // expected-error @+1 {{the length of 'offsets' must match the length of 'left_offsets', 5, but is 4}}
  sparsewave.spgemm_offsets %a, %b, %b, %b into %c : memref<5xi32>, !i, !i, !i, memref<4xi32>
  return
}

// -----

!i = memref<?xi32>
func.func @f(%a: !i, %c: memref<?xi16>) {
  // expected-error @+1 {{'offsets' must have i32, i64 or index elements, but has i16}}
  sparsewave.spgemm_offsets %a, %a, %a, %a into %c : !i, !i, !i, !i, memref<?xi16>
  return
}

// -----

!i = memref<?xi32>
func.func @f(%a: !i, %c: memref<?xf32>, %zero: i32) {
  // expected-error @+1 {{cannot store a total of i32 in memref<?xf32>}}
  sparsewave.spgemm %a, %a, %a, %a, %a, %a, %a, %a into %c identity (%zero) {
  ^bb0(%i: index, %k: index, %j: index, %left: i32, %right: i32):
    sparsewave.yield %left : i32
  } combine {
  ^bb0(%so_far: i32, %term: i32):
    sparsewave.yield %term : i32
  } : !i, !i, !i, !i, !i, !i, !i, !i, memref<?xf32>, i32
  return
}

// -----

!i = memref<?xi32>
func.func @f(%a: !i, %c: !i, %zero: i32) {
  // expected-error @+1 {{has an output that is another operand too}}
  sparsewave.spgemm %a, %a, %a, %a, %a, %a, %a, %a into %c dropped (%a) identity (%zero) {
  ^bb0(%i: index, %k: index, %j: index, %left: i32, %right: i32):
    sparsewave.yield %left : i32
  } combine {
  ^bb0(%so_far: i32, %term: i32):
    sparsewave.yield %term : i32
  } : !i, !i, !i, !i, !i, !i, !i, !i, !i, !i, i32
  return
}
