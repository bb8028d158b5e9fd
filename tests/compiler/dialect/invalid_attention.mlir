// RUN: sparsewave-opt %s --split-input-file --verify-diagnostics

!i = memref<?xi32>
!m = memref<?x?xf32>
func.func @f(%i: !i, %m: !m, %heads: memref<?x2x?xf32>, %s: f32) {
  // expected-error @+1 {{'key' must have the rank of 'query', 2, but has 3}}
  sparsewave.attention %i, %i, %m, %heads, %m, %s, %m : !i, !i, !m, memref<?x2x?xf32>, !m, f32, !m
  return
}

// -----

!i = memref<?xi32>
!two = memref<?x2x?xf32>
!three = memref<?x3x?xf32>
func.func @f(%i: !i, %a: !two, %b: !three, %s: f32) {
  // expected-error @+1 {{dimension 1 of 'value' must match dimension 1 of 'query', 2, but is 3}}
  sparsewave.attention %i, %i, %a, %a, %b, %s, %a : !i, !i, !two, !two, !three, f32, !two
  return
}

// -----

!i = memref<?xi32>
!m = memref<?x8xf32>
func.func @f(%i: !i, %m: !m, %k: memref<?x4xf32>, %s: f32) {
  // expected-error @+1 {{the column count of 'key' must match the column count of 'query', 8, but is 4}}
  sparsewave.attention %i, %i, %m, %k, %m, %s, %m : !i, !i, !m, memref<?x4xf32>, !m, f32, !m
  return
}

// -----

!i = memref<5xi32>
!m = memref<5x8xf32>
func.func @f(%i: !i, %m: !m, %s: f32) {
  // expected-error @+1 {{the length of 'offsets' must be 6}}
  sparsewave.attention %i, %i, %m, %m, %m, %s, %m : !i, !i, !m, !m, !m, f32, !m
  return
}

// -----

!i = memref<?xi32>
!m = memref<?x?xf16>
func.func @f(%i: !i, %m: !m, %s: f16) {
  // expected-error @+1 {{'scale' must be f32, but is f16}}
  sparsewave.attention %i, %i, %m, %m, %m, %s, %m : !i, !i, !m, !m, !m, f16, !m
  return
}
