// RUN: sparsewave-opt %s --split-input-file --verify-diagnostics --convert-sparsewave-to-gpu

!i = memref<?xi32>
!v = memref<?xf32>
func.func @f(%i: !i, %v: !v, %y: !v) {
  %zero = arith.constant 0.0 : f32
  // expected-error @+1 {{output #0 is also an input}}
  sparsewave.compute %i, %i, %v into %y kind = "reduce" identity (%zero) {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index, %value: f32):
    %x = memref.load %y[%column] : !v
    sparsewave.yield %x : f32
  } combine {
  ^bb0(%a: f32, %b: f32):
    %both = arith.addf %a, %b : f32
    sparsewave.yield %both : f32
  } : !i, !i, !v, !v, f32
  return
}

// -----

!i = memref<?xi32>
!v = memref<?xf32>
!m = memref<?x?xf32>
func.func @f(%i: !i, %v: !v, %c: !m, %s: memref<?xi16>, %w: !i) {
  %zero = arith.constant 0.0 : f32
  // expected-error @+1 {{output #0 is also an input}}
  sparsewave.compute %i, %i, %i, %s, %i, %w, %w, %v into %c kind = "reduce" identity (%zero) {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index, %value: f32):
    %x = memref.load %c[%column, %feature] : !m
    sparsewave.yield %x : f32
  } combine {
  ^bb0(%a: f32, %b: f32):
    %both = arith.addf %a, %b : f32
    sparsewave.yield %both : f32
  } {traversal = "segments",
     arrays = ["slot_columns", "slice_starts", "segment_rows", "segment_spans", "split_rows",
               "partials", "counters", "slot_values"]}
      : !i, !i, !i, memref<?xi16>, !i, !i, !i, !v, !m, f32
  return
}

// -----

!i = memref<?xi32>
!v = memref<?xf32>
func.func @f(%i: !i, %v: !v) {
  %zero = arith.constant 0.0 : f32
  // expected-error @+1 {{output #0 is also an input}}
  sparsewave.compute %i, %i, %v into %v kind = "reduce" identity (%zero) {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index, %value: f32):
    sparsewave.yield %value : f32
  } combine {
  ^bb0(%a: f32, %b: f32):
    %both = arith.addf %a, %b : f32
    sparsewave.yield %both : f32
  } : !i, !i, !v, !v, f32
  return
}

// -----

!i = memref<?xi32>
!v = memref<?xf32>
func.func @f(%i: !i, %v: !v, %y: !v) {
  // expected-error @+1 {{output #0 is also an input}}
  sparsewave.compute %i, %i, %v into %y, %y kind = "map" {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index, %value: f32):
    sparsewave.yield %value, %value : f32, f32
  } : !i, !i, !v, !v, !v
  return
}

// -----

!i = memref<?xi32>
!v = memref<?xf32>
func.func @f(%i: !i, %v: !v, %y: !v) {
  // expected-error @+1 {{output #0 is also an input}}
  sparsewave.compute %i, %i, %v into %y kind = "map" {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index, %value: f32):
    %x = memref.load %y[%row] : !v
    sparsewave.yield %x : f32
  } : !i, !i, !v, !v
  return
}

// -----

// A result may read the element that it replaces.
!i = memref<?xi32>
!v = memref<?xf32>
func.func @f(%i: !i, %v: !v, %y: !v) {
  %zero = arith.constant 0.0 : f32
  sparsewave.compute %i, %i, %v into %y kind = "reduce" identity (%zero) {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index, %value: f32):
    sparsewave.yield %value : f32
  } combine {
  ^bb0(%a: f32, %b: f32):
    %both = arith.addf %a, %b : f32
    sparsewave.yield %both : f32
  } epilogue {
  ^bb0(%row: index, %head: index, %feature: index, %total: f32):
    %x = memref.load %y[%row] : !v
    sparsewave.yield %x : f32
  } : !i, !i, !v, !v, f32
  return
}

// -----

!i = memref<?xi32>
!v = memref<?xf32>
func.func @f(%i: !i, %v: !v) {
  sparsewave.compute %i, %i, %v into %v kind = "map" {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index, %value: f32):
    sparsewave.yield %value : f32
  } : !i, !i, !v, !v
  return
}
