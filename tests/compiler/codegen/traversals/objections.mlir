// RUN: sparsewave-opt %s --split-input-file --verify-diagnostics --convert-sparsewave-to-gpu

!i = memref<?xi32>
!v = memref<?xf32>
func.func @f(%i: !i, %v: !v, %y: !v) {
  // expected-error @+1 {{has no traversal 'diagonal'; the choices are adaptive, auto, block-per-row, chunks,}}
  sparsewave.compute %i, %i, %v into %y kind = "map" {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index, %value: f32):
    sparsewave.yield %value : f32
  } {traversal = "diagonal"}
      : !i, !i, !v, !v
  return
}

// -----

!i = memref<?xi32>
!v = memref<?xf32>
func.func @f(%i: !i, %v: !v, %y: !v) {
  // expected-error @+1 {{'tile_size' must be an integer, but is "4"}}
  sparsewave.compute %i, %i, %v into %y kind = "map" {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index, %value: f32):
    sparsewave.yield %value : f32
  } {tile_size = "4"}
      : !i, !i, !v, !v
  return
}

// -----

!i = memref<?xi32>
!v = memref<?xf32>
func.func @f(%i: !i, %v: !v, %y: !v) {
  // expected-error @+1 {{'deep' must be true or false, but is 1}}
  sparsewave.compute %i, %i, %v into %y kind = "map" {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index, %value: f32):
    sparsewave.yield %value : f32
  } {traversal = "chunks", deep = 1}
      : !i, !i, !v, !v
  return
}

// -----

!i = memref<?xi32>
!v = memref<?xf32>
func.func @f(%i: !i, %v: !v, %y: !v) {
  // expected-error @+1 {{cannot use the traversal merge-path, which does not take a computation of kind 'map'}}
  sparsewave.compute %i, %i, %v into %y kind = "map" {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index, %value: f32):
    sparsewave.yield %value : f32
  } {traversal = "merge-path"}
      : !i, !i, !v, !v
  return
}

// -----

!i = memref<?xi32>
!v = memref<?xf32>
func.func @f(%i: !i, %v: !v, %y: !v) {
  // expected-error @+1 {{which does not take 'bsr_size'}}
  sparsewave.compute %i, %i, %v into %y kind = "map" {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index, %value: f32):
    sparsewave.yield %value : f32
  } {traversal = "chunks", bsr_size = 2}
      : !i, !i, !v, !v
  return
}

// -----

!i = memref<?xi32>
!v = memref<?xf32>
func.func @f(%i: !i, %v: !v, %y: !v) {
  // expected-error @+1 {{which needs a block size from 1 to 1024, not 0}}
  sparsewave.compute %i, %i, %v into %y kind = "map" {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index, %value: f32):
    sparsewave.yield %value : f32
  } {block_size = 0}
      : !i, !i, !v, !v
  return
}

// -----

!i = memref<?xi32>
!v = memref<?xf32>
func.func @f(%i: !i, %v: !v, %y: !v) {
  // expected-error @+1 {{which needs blocks of whole waves of 32, not of 48 threads}}
  sparsewave.compute %i, %i, %v into %y kind = "map" {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index, %value: f32):
    sparsewave.yield %value : f32
  } {traversal = "wave-per-row", block_size = 48}
      : !i, !i, !v, !v
  return
}

// -----

!i = memref<?xi32>
!v = memref<?xf32>
func.func @f(%i: !i, %v: !v, %y: !v) {
  // expected-error @+1 {{which needs a tile size from 1 to 32, not 33}}
  sparsewave.compute %i, %i, %v into %y kind = "map" {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index, %value: f32):
    sparsewave.yield %value : f32
  } {tile_size = 33}
      : !i, !i, !v, !v
  return
}

// -----

!i = memref<?xi32>
!v = memref<?xf32>
func.func @f(%i: !i, %v: !v, %y: !v) {
  // expected-error @+1 {{which needs a power of two up to 32 for 'lanes', not 6}}
  sparsewave.compute %i, %i, %v into %y kind = "map" {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index, %value: f32):
    sparsewave.yield %value : f32
  } {traversal = "chunks", lanes = 6}
      : !i, !i, !v, !v
  return
}

// -----

!i = memref<?xi32>
!v = memref<?xf32>
func.func @f(%i: !i, %v: !v, %y: !v) {
  %zero = arith.constant 0.0 : f32
  // expected-error @+1 {{which needs the storage operand 'log_span', holding an index}}
  sparsewave.compute %i, %i, %v into %y kind = "reduce" identity (%zero) {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index, %value: f32):
    sparsewave.yield %value : f32
  } combine {
  ^bb0(%a: f32, %b: f32):
    %both = arith.addf %a, %b : f32
    sparsewave.yield %both : f32
  } {traversal = "rowwise"}
      : !i, !i, !v, !v, f32
  return
}

// -----

!i = memref<?xi32>
!v = memref<?xf32>
func.func @f(%i: !i, %v: !v, %y: !v, %s: memref<?xi16>) {
  %zero = arith.constant 0.0 : f32
  // expected-error @+1 {{which needs the storage operand 'columns', holding one type of index, i32 or i64}}
  sparsewave.compute %i, %s, %v into %y kind = "reduce" identity (%zero) {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index, %value: f32):
    sparsewave.yield %value : f32
  } combine {
  ^bb0(%a: f32, %b: f32):
    %both = arith.addf %a, %b : f32
    sparsewave.yield %both : f32
  } {traversal = "rowwise"}
      : !i, memref<?xi16>, !v, !v, f32
  return
}

// -----

!i = memref<?xi32>
!v = memref<?xf32>
func.func @f(%i: !i, %v: !v, %y: !v, %s: memref<?xi16>, %w: !i) {
  %zero = arith.constant 0.0 : f32
  // expected-error @+1 {{which reads values from the storage operand 'slot_values'}}
  sparsewave.compute %i, %i, %i, %s, %i, %w, %w, %v into %y kind = "reduce" identity (%zero) {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index, %value: f32):
    sparsewave.yield %value : f32
  } combine {
  ^bb0(%a: f32, %b: f32):
    %both = arith.addf %a, %b : f32
    sparsewave.yield %both : f32
  } {traversal = "segments",
     arrays = ["slot_columns", "slice_starts", "segment_rows", "segment_spans", "split_rows",
               "partials", "counters", "values"]}
      : !i, !i, !i, memref<?xi16>, !i, !i, !i, !v, !v, f32
  return
}

// -----

!i = memref<?xi32>
!v = memref<?xf32>
func.func @f(%i: !i, %v: !v, %y: !v, %n: index) {
  %zero = arith.constant 0.0 : f32
  // expected-error @+1 {{which needs at least one term}}
  sparsewave.compute %i, %i, %v, %n, %n into %y kind = "reduce" {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index, %value: f32):
    sparsewave.yield
  } combine {
    sparsewave.yield
  } epilogue {
  ^bb0(%row: index, %head: index, %feature: index):
    sparsewave.yield %zero : f32
  } {traversal = "rowwise", arrays = ["offsets", "columns", "values", "log_span", "row_blocks"]}
      : !i, !i, !v, index, index, !v
  return
}

// -----

!i = memref<?xi32>
!v = memref<?xf32>
func.func @f(%i: !i, %v: !v, %y: !v, %w: !i, %n: index) {
  %zero = arith.constant 0.0 : f32
  // expected-error @+1 {{which needs two waves in a block}}
  sparsewave.compute %i, %i, %v, %n, %w, %w into %y kind = "reduce" identity (%zero) {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index, %value: f32):
    sparsewave.yield %value : f32
  } combine {
  ^bb0(%a: f32, %b: f32):
    %both = arith.addf %a, %b : f32
    sparsewave.yield %both : f32
  } {traversal = "merge-path", block_size = 32,
     arrays = ["offsets", "columns", "values", "tile_steps", "partials", "counters"]}
      : !i, !i, !v, index, !i, !i, !v, f32
  return
}

// -----

!i = memref<?xi32>
!v = memref<?xf32>
func.func @f(%i: !i, %v: !v, %y: !v) {
  %zero = arith.constant 0.0 : f32
  // expected-error @+1 {{which adds atomically, and so takes only one sum, with no epilogue}}
  sparsewave.compute %i, %i, %v into %y kind = "reduce" identity (%zero) {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index, %value: f32):
    sparsewave.yield %value : f32
  } combine {
  ^bb0(%a: f32, %b: f32):
    %both = arith.maximumf %a, %b : f32
    sparsewave.yield %both : f32
  } {traversal = "thread-per-position"}
      : !i, !i, !v, !v, f32
  return
}

// -----

!i = memref<?xi32>
!v = memref<?xf32>
func.func @f(%i: !i, %v: !v, %d: memref<?xf64>) {
  %zero = arith.constant 0.0 : f32
  // expected-error @+1 {{which adds atomically, and so takes only f32 terms, or f64 terms for an f64 output}}
  sparsewave.compute %i, %i, %v into %d kind = "reduce" identity (%zero) {
  ^bb0(%row: index, %column: index, %entry: index, %dead: index, %feature: index, %value: f32):
    sparsewave.yield %value : f32
  } combine {
  ^bb0(%a: f32, %b: f32):
    %both = arith.addf %a, %b : f32
    sparsewave.yield %both : f32
  } {traversal = "wave-per-position"}
      : !i, !i, !v, memref<?xf64>, f32
  return
}

// -----

!i = memref<?xi32>
!v = memref<?xf32>
func.func @f(%i: !i, %v: !v, %t: memref<?x?xf32, strided<[1, ?]>>) {
  %zero = arith.constant 0.0 : f32
  // expected-error @+1 {{which flattens the output, and so needs that to have the identity layout}}
  sparsewave.compute %i, %i, %v into %t kind = "reduce" identity (%zero) {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index, %value: f32):
    sparsewave.yield %value : f32
  } combine {
  ^bb0(%a: f32, %b: f32):
    %both = arith.addf %a, %b : f32
    sparsewave.yield %both : f32
  } {traversal = "wave-per-position"}
      : !i, !i, !v, memref<?x?xf32, strided<[1, ?]>>, f32
  return
}

// -----

!i = memref<?xi32>
!v = memref<?xf32>
func.func @f(%i: !i, %v: !v, %y: !v) {
  %zero = arith.constant 0.0 : f32
  // expected-error @+1 {{needs a chunk size of at least 1, not 0}}
  sparsewave.compute %i, %i, %v into %y kind = "reduce" identity (%zero) {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index, %value: f32):
    sparsewave.yield %value : f32
  } combine {
  ^bb0(%a: f32, %b: f32):
    %both = arith.addf %a, %b : f32
    sparsewave.yield %both : f32
  } {traversal = "thread-per-position", chunk_size = 0}
      : !i, !i, !v, !v, f32
  return
}

// -----

!i = memref<?xi32>
!v = memref<?xf32>
!m = memref<?x?xf32>
func.func @f(%i: !i, %v: !v, %m: !m, %s: memref<?xi16>, %w: !i) {
  %zero = arith.constant 0.0 : f32
  // expected-error @+1 {{which takes no heads and no features}}
  sparsewave.compute %i, %s, %s, %i, %i, %w, %w, %v into %m kind = "reduce" identity (%zero) {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index, %value: f32):
    sparsewave.yield %value : f32
  } combine {
  ^bb0(%a: f32, %b: f32):
    %both = arith.addf %a, %b : f32
    sparsewave.yield %both : f32
  } {traversal = "sell",
     arrays = ["slices", "shapes", "near_patterns", "far_patterns", "split_rows", "partials",
               "counters", "slot_values"]}
      : !i, memref<?xi16>, memref<?xi16>, !i, !i, !i, !i, !v, !m, f32
  return
}

// -----

!i = memref<?xi32>
!v = memref<?xf32>
func.func @f(%i: !i, %v: !v, %y: !v, %s: memref<?xi16>, %w: !i) {
  %zero = arith.constant 0.0 : f32
  // expected-error @+1 {{which does not know an entry's number}}
  sparsewave.compute %i, %s, %s, %i, %i, %w, %w, %v into %y kind = "reduce" identity (%zero) {
  ^bb0(%row: index, %column: index, %entry: index, %head: index, %feature: index, %value: f32):
    %x = memref.load %v[%entry] : !v
    sparsewave.yield %x : f32
  } combine {
  ^bb0(%a: f32, %b: f32):
    %both = arith.addf %a, %b : f32
    sparsewave.yield %both : f32
  } {traversal = "sell",
     arrays = ["slices", "shapes", "near_patterns", "far_patterns", "split_rows", "partials",
               "counters", "slot_values"]}
      : !i, memref<?xi16>, memref<?xi16>, !i, !i, !i, !i, !v, !v, f32
  return
}
