// RUN: sparsewave-opt %s --split-input-file --verify-diagnostics

!i = memref<?xi32>
!v = memref<?xf32>
func.func @f(%i: !i, %y: !v) {
  // expected-error @+1 {{takes offsets, columns and perhaps values, or the operands that 'arrays' names, but has 1}}
  sparsewave.compute %i into %y kind = "map" {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index, %value: f32):
    sparsewave.yield %value : f32
  } : !i, !v
  return
}

// -----

!i = memref<?xi32>
!v = memref<?xf32>
func.func @f(%i: !i, %v: !v, %y: !v) {
  // expected-error @+1 {{the operands that 'arrays' names, but has 3}}
  sparsewave.compute %i, %i, %v into %y kind = "map" {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index, %value: f32):
    sparsewave.yield %value : f32
  } {arrays = ["rows", "rows", "values"]}
      : !i, !i, !v, !v
  return
}

// -----

!i = memref<?xi32>
!v = memref<?xf32>
func.func @f(%i: !i, %v: !v, %y: !v) {
  // expected-error @+1 {{takes at most one array of values}}
  sparsewave.compute %i, %v, %v into %y kind = "map" {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index, %value: f32):
    sparsewave.yield %value : f32
  } {arrays = ["columns", "values", "slot_values"]}
      : !i, !v, !v, !v
  return
}

// -----

!i = memref<?xi32>
!v = memref<?xf32>
func.func @f(%i: !i, %v: !v, %y: !v) {
  // expected-error @+1 {{'arrays' must be a list of strings}}
  sparsewave.compute %i, %i, %v into %y kind = "map" {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index, %value: f32):
    sparsewave.yield %value : f32
  } {arrays = [1]}
      : !i, !i, !v, !v
  return
}

// -----

!i = memref<?xi32>
!v = memref<?xf32>
!m = memref<?x?xf32>
func.func @f(%i: !i, %y: !v, %m: !m) {
  // expected-error @+1 {{'values' must be a rank-1 memref}}
  sparsewave.compute %i, %i, %m into %y kind = "map" {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index, %value: f32):
    sparsewave.yield %value : f32
  } : !i, !i, !m, !v
  return
}

// -----

!i = memref<?xi32>
!v = memref<?xf32>
func.func @f(%i: !i, %v: !v, %y: !v) {
  // expected-error @+1 {{'columns' must have integer or index elements}}
  sparsewave.compute %i, %v, %v into %y kind = "map" {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index, %value: f32):
    sparsewave.yield %value : f32
  } : !i, !v, !v, !v
  return
}

// -----

!i = memref<?xi32>
!v = memref<?xf32>
func.func @f(%i: !i, %v: !v, %o4: memref<4xi32>, %y4: memref<4xf32>) {
  %zero = arith.constant 0.0 : f32
  // expected-error @+1 {{has 4 offsets, which do not fit an output of 4 rows}}
  sparsewave.compute %o4, %i, %v into %y4 kind = "reduce" identity (%zero) {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index, %value: f32):
    sparsewave.yield %value : f32
  } combine {
  ^bb0(%a: f32, %b: f32):
    %both = arith.addf %a, %b : f32
    sparsewave.yield %both : f32
  } : memref<4xi32>, !i, !v, memref<4xf32>, f32
  return
}

// -----

!i = memref<?xi32>
!v = memref<?xf32>
func.func @f(%i: !i, %v: !v) {
  %zero = arith.constant 0.0 : f32
  // expected-error @+1 {{'outputs' must be memrefs, but one is f32}}
  sparsewave.compute %i, %i, %v into %zero kind = "map" {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index, %value: f32):
    sparsewave.yield %value : f32
  } : !i, !i, !v, f32
  return
}

// -----

!i = memref<?xi32>
!v = memref<?xf32>
func.func @f(%i: !i, %v: !v, %y: !v) {
  // expected-error @+1 {{needs outputs of rank 2 or, with features, 3}}
  sparsewave.compute %i, %i, %v into %y kind = "map" {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index, %value: f32):
    sparsewave.yield %value : f32
  } {heads = true}
      : !i, !i, !v, !v
  return
}

// -----

!i = memref<?xi32>
!v = memref<?xf32>
func.func @f(%i: !i, %v: !v, %y: !v) {
  // expected-error @+1 {{'kind' must be "map" or "reduce" or "softmax"}}
  sparsewave.compute %i, %i, %v into %y kind = "scan" {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index, %value: f32):
    sparsewave.yield %value : f32
  } : !i, !i, !v, !v
  return
}

// -----

!i = memref<?xi32>
!v = memref<?xf32>
func.func @f(%i: !i, %v: !v, %y: !v) {
  %zero = arith.constant 0.0 : f32
  // expected-error @+1 {{takes 'identity' and 'combine' if, and only if, kind is "reduce"}}
  sparsewave.compute %i, %i, %v into %y kind = "reduce" identity (%zero) {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index, %value: f32):
    sparsewave.yield %value : f32
  } : !i, !i, !v, !v, f32
  return
}

// -----

!i = memref<?xi32>
!v = memref<?xf32>
func.func @f(%i: !i, %v: !v, %y: !v) {
  // expected-error @+1 {{is a map, so it has no totals for an epilogue}}
  sparsewave.compute %i, %i, %v into %y kind = "map" {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index, %value: f32):
    sparsewave.yield %value : f32
  } epilogue {
  ^bb0(%row: index, %head: index, %feature: index, %total: f32):
    sparsewave.yield %total : f32
  } : !i, !i, !v, !v
  return
}

// -----

!i = memref<?xi32>
!v = memref<?xf32>
func.func @f(%i: !i, %v: !v, %y: !v) {
  // expected-error @+1 {{region 'term' must take (index, index, index, index, index, f32), but takes (f32)}}
  sparsewave.compute %i, %i, %v into %y kind = "map" {
  ^bb0(%value: f32):
    sparsewave.yield %value : f32
  } : !i, !i, !v, !v
  return
}

// -----

!i = memref<?xi32>
!v = memref<?xf32>
func.func @f(%i: !i, %v: !v, %y: !v) {
  %zero = arith.constant 0.0 : f32
  // expected-error @+1 {{region 'combine' must yield (f32), but yields (f32, f32)}}
  sparsewave.compute %i, %i, %v into %y kind = "reduce" identity (%zero) {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index, %value: f32):
    sparsewave.yield %value : f32
  } combine {
  ^bb0(%a: f32, %b: f32):
    sparsewave.yield %a, %b : f32, f32
  } : !i, !i, !v, !v, f32
  return
}

// -----

!i = memref<?xi32>
!v = memref<?xf32>
func.func @f(%i: !i, %v: !v, %y: !v, %half: f16) {
  // expected-error @+1 {{reduces terms of f32, f64, i32, i64, but not of f16}}
  sparsewave.compute %i, %i, %v into %y kind = "reduce" identity (%half) {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index, %value: f32):
    sparsewave.yield %half : f16
  } combine {
  ^bb0(%a: f16, %b: f16):
    %both = arith.addf %a, %b : f16
    sparsewave.yield %both : f16
  } : !i, !i, !v, !v, f16
  return
}

// -----

!i = memref<?xi32>
!v = memref<?xf32>
func.func @f(%i: !i, %v: !v, %y: !v, %one: i32) {
  // expected-error @+1 {{needs an identity of (f32), as its terms}}
  sparsewave.compute %i, %i, %v into %y kind = "reduce" identity (%one) {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index, %value: f32):
    sparsewave.yield %value : f32
  } combine {
  ^bb0(%a: f32, %b: f32):
    %both = arith.addf %a, %b : f32
    sparsewave.yield %both : f32
  } : !i, !i, !v, !v, i32
  return
}

// -----

!i = memref<?xi32>
!v = memref<?xf32>
func.func @f(%i: !i, %v: !v, %y: !v, %d: f64) {
  // expected-error @+1 {{is a softmax, so its score and messages must have one float type}}
  sparsewave.compute %i, %i, %v into %y kind = "softmax" {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index, %value: f32):
    sparsewave.yield %value, %d : f32, f64
  } : !i, !i, !v, !v
  return
}

// -----

!i = memref<?xi32>
!v = memref<?xf32>
func.func @f(%i: !i, %v: !v, %y: !v) {
  // expected-error @+1 {{has 1 outputs, but 2 results to store}}
  sparsewave.compute %i, %i, %v into %y kind = "map" {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index, %value: f32):
    sparsewave.yield %value, %value : f32, f32
  } : !i, !i, !v, !v
  return
}

// -----

!i = memref<?xi32>
!v = memref<?xf32>
func.func @f(%i: !i, %v: !v, %w: !i) {
  // expected-error @+1 {{cannot store a result of f32 in an output of i32}}
  sparsewave.compute %i, %i, %v into %w kind = "map" {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index, %value: f32):
    sparsewave.yield %value : f32
  } : !i, !i, !v, !i
  return
}

// -----

!i = memref<?xi32>
!v = memref<?xf32>
func.func @f(%i: !i, %v: !v, %y: !v) {
  sparsewave.compute %i, %i, %v into %y kind = "map" {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index, %value: f32):
    // expected-error @+1 {{has no result, so it cannot be part of a computation}}
    memref.store %value, %v[%row] : !v
    sparsewave.yield %value : f32
  } : !i, !i, !v, !v
  return
}

// -----

!i = memref<?xi32>
!v = memref<?xf32>
func.func @f(%i: !i, %v: !v, %y: !v) {
  %zero = arith.constant 0.0 : f32
  sparsewave.compute %i, %i, %v into %y kind = "map" {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index, %value: f32):
    // expected-error @+1 {{needs a memref.load with the region's argument as an index}}
    %dot = sparsewave.contract %zero {
    ^bb0(%k: index):
      sparsewave.yield %value : f32
    } : f32
    sparsewave.yield %dot : f32
  } : !i, !i, !v, !v
  return
}

// -----

!i = memref<?xi32>
!v = memref<?xf32>
func.func @f(%i: !i, %v: !v, %y: !v, %h: memref<?xf16>, %half: f16) {
  sparsewave.compute %i, %i, %v into %y kind = "map" {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index, %value: f32):
    // expected-error @+1 {{must add up one of f32, f64, i32, i64}}
    %dot = sparsewave.contract %half {
    ^bb0(%k: index):
      %x = memref.load %h[%k] : memref<?xf16>
      sparsewave.yield %x : f16
    } : f16
    sparsewave.yield %value : f32
  } : !i, !i, !v, !v
  return
}

// -----

!i = memref<?xi32>
!v = memref<?xf32>
func.func @f(%i: !i, %v: !v, %y: !v) {
  %zero = arith.constant 0.0 : f32
  sparsewave.compute %i, %i, %v into %y kind = "reduce" identity (%zero) {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index, %value: f32):
    sparsewave.yield %value : f32
  } combine {
  ^bb0(%a: f32, %b: f32):
    // expected-error @+1 {{cannot stand in the region 'combine'}}
    %dot = sparsewave.contract %zero {
    ^bb0(%k: index):
      %x = memref.load %v[%k] : !v
      sparsewave.yield %x : f32
    } : f32
    sparsewave.yield %dot : f32
  } : !i, !i, !v, !v, f32
  return
}

// -----

func.func @f(%v: memref<?xf32>, %zero: f32) {
  // expected-error @+1 {{must stand directly in a 'sparsewave.compute', or in another contraction}}
  %dot = sparsewave.contract %zero {
  ^bb0(%k: index):
    %x = memref.load %v[%k] : memref<?xf32>
    sparsewave.yield %x : f32
  } : f32
  return
}
