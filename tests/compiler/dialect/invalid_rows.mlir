// RUN: sparsewave-opt %s --split-input-file --verify-diagnostics

func.func @f(%a: memref<?xi32>, %b: memref<?xi32>, %c: memref<?xf32>, %d: memref<?xf32>) {
  // expected-error @+1 {{'kind' must be "sum" or "max", but is "min"}}
  sparsewave.csr_row_reduce %a, %b, %c, %d kind = "min" : memref<?xi32>, memref<?xi32>, memref<?xf32>, memref<?xf32>
  return
}

// -----

func.func @f(%a: memref<3xi32>, %b: memref<?xi32>, %c: memref<?xf32>, %d: memref<3xf32>) {
  // expected-error @+1 {{one more than the length of 'out', but is 3}}
  sparsewave.csr_row_reduce %a, %b, %c, %d kind = "sum" : memref<3xi32>, memref<?xi32>, memref<?xf32>, memref<3xf32>
  return
}

// -----

func.func @f(%a: memref<5xi32>, %b: memref<?xi32>, %c: memref<?xf32>, %d: memref<3xf32>, %e: memref<?xf32>) {
  // expected-error @+1 {{the length of 'offsets' must be 4, one more than the length of 'per_row', but is 5}}
  sparsewave.csr_rowwise_map %a, %b, %c, %d, %e {
  ^bb0(%x: f32, %y: f32):
    sparsewave.yield %x : f32
  } : memref<5xi32>, memref<?xi32>, memref<?xf32>, memref<3xf32>, memref<?xf32>
  return
}

// -----

func.func @f(%a: memref<?xi32>, %b: memref<2xi32>, %c: memref<?xf32>, %d: memref<?xf32>, %e: memref<3xf32>) {
  // expected-error @+1 {{the length of 'out' must match the length of 'columns', 2, but is 3}}
  sparsewave.csr_rowwise_map %a, %b, %c, %d, %e {
  ^bb0(%x: f32, %y: f32):
    sparsewave.yield %x : f32
  } : memref<?xi32>, memref<2xi32>, memref<?xf32>, memref<?xf32>, memref<3xf32>
  return
}

// -----

func.func @f(%a: memref<?xi32>, %b: memref<?xi32>, %c: memref<?xf32>, %d: memref<?xf32>, %e: memref<?xf32>) {
  // expected-error @+1 {{region must be free of memory effects, but holds 'memref.load'}}
  sparsewave.csr_rowwise_map %a, %b, %c, %d, %e {
  ^bb0(%x: f32, %y: f32):
    %i = arith.constant 0 : index
    %z = memref.load %c[%i] : memref<?xf32>
    sparsewave.yield %z : f32
  } : memref<?xi32>, memref<?xi32>, memref<?xf32>, memref<?xf32>, memref<?xf32>
  return
}

// -----

func.func @f(%a: memref<?xi32>, %b: memref<?xi32>, %c: memref<?xf32>, %d: memref<?xi32>, %e: memref<?xi32>, %f: memref<?xf32>, %g: memref<?xi32>, %h: memref<?xi32>, %i: memref<?xf32>, %j: memref<1xi32>) {
  // expected-error @+1 {{'kind' must be "add" or "multiply", but is "subtract"}}
  sparsewave.csr_elementwise %a, %b, %c, %d, %e, %f, %g, %h, %i, %j kind = "subtract" : memref<?xi32>, memref<?xi32>, memref<?xf32>, memref<?xi32>, memref<?xi32>, memref<?xf32>, memref<?xi32>, memref<?xi32>, memref<?xf32>, memref<1xi32>
  return
}

// -----

func.func @f(%a: memref<3xi32>, %b: memref<?xi32>, %c: memref<?xf32>, %d: memref<?xi32>, %e: memref<?xi32>, %f: memref<?xf32>, %g: memref<4xi32>, %h: memref<?xi32>, %i: memref<?xf32>, %j: memref<1xi32>) {
  // expected-error @+1 {{the length of 'out_offsets' must match the length of 'left_offsets', 3, but is 4}}
  sparsewave.csr_elementwise %a, %b, %c, %d, %e, %f, %g, %h, %i, %j kind = "add" : memref<3xi32>, memref<?xi32>, memref<?xf32>, memref<?xi32>, memref<?xi32>, memref<?xf32>, memref<4xi32>, memref<?xi32>, memref<?xf32>, memref<1xi32>
  return
}

// -----

func.func @f(%a: memref<?xi32>, %b: memref<?xi32>, %c: memref<?xf32>, %d: memref<?xi32>, %e: memref<?xi32>, %f: memref<?xf32>, %g: memref<?xi32>, %h: memref<3xi32>, %i: memref<4xf32>, %j: memref<1xi32>) {
  // expected-error @+1 {{the length of 'out_values' must match the length of 'out_columns', 3, but is 4}}
  sparsewave.csr_elementwise %a, %b, %c, %d, %e, %f, %g, %h, %i, %j kind = "add" : memref<?xi32>, memref<?xi32>, memref<?xf32>, memref<?xi32>, memref<?xi32>, memref<?xf32>, memref<?xi32>, memref<3xi32>, memref<4xf32>, memref<1xi32>
  return
}

// -----

func.func @f(%a: memref<?xi32>, %b: memref<3xi32>, %c: memref<?xf32>, %d: memref<?xi32>, %e: memref<?xi32>, %f: memref<4xf32>, %g: memref<?xi32>, %h: memref<6xi32>, %i: memref<?xf32>, %j: memref<1xi32>) {
  // expected-error @+1 {{the length of 'out_columns' must be at least 7, the capacity that "add" needs, but is 6}}
  sparsewave.csr_elementwise %a, %b, %c, %d, %e, %f, %g, %h, %i, %j kind = "add" : memref<?xi32>, memref<3xi32>, memref<?xf32>, memref<?xi32>, memref<?xi32>, memref<4xf32>, memref<?xi32>, memref<6xi32>, memref<?xf32>, memref<1xi32>
  return
}

// -----

func.func @f(%a: memref<?xi32>, %b: memref<3xi32>, %c: memref<?xf32>, %d: memref<?xi32>, %e: memref<4xi32>, %f: memref<?xf32>, %g: memref<?xi32>, %h: memref<?xi32>, %i: memref<2xf32>, %j: memref<1xi32>) {
  // expected-error @+1 {{the length of 'out_values' must be at least 3, the capacity that "multiply" needs, but is 2}}
  sparsewave.csr_elementwise %a, %b, %c, %d, %e, %f, %g, %h, %i, %j kind = "multiply" : memref<?xi32>, memref<3xi32>, memref<?xf32>, memref<?xi32>, memref<4xi32>, memref<?xf32>, memref<?xi32>, memref<?xi32>, memref<2xf32>, memref<1xi32>
  return
}

// -----

func.func @f(%a: memref<?xi32>, %b: memref<?xi32>, %c: memref<?xf32>, %d: memref<?xi32>, %e: memref<?xi32>, %f: memref<?xf32>, %g: memref<?xi32>, %h: memref<?xi32>, %i: memref<?xf32>, %j: memref<2xi32>) {
  // expected-error @+1 {{'nnz' must have one element, but has 2}}
  sparsewave.csr_elementwise %a, %b, %c, %d, %e, %f, %g, %h, %i, %j kind = "add" : memref<?xi32>, memref<?xi32>, memref<?xf32>, memref<?xi32>, memref<?xi32>, memref<?xf32>, memref<?xi32>, memref<?xi32>, memref<?xf32>, memref<2xi32>
  return
}

// -----

func.func @f(%a: memref<?xi32>, %b: memref<?xi32>, %c: memref<?xf32>, %d: memref<?xi32>, %e: memref<?xi32>, %f: memref<?xf32>, %g: memref<?xi32>, %h: memref<?xi32>, %i: memref<?xf32>, %j: memref<1xi64>) {
  // expected-error @+1 {{'nnz' must have the same element type as 'left_offsets', i32, but has i64}}
  sparsewave.csr_elementwise %a, %b, %c, %d, %e, %f, %g, %h, %i, %j kind = "add" : memref<?xi32>, memref<?xi32>, memref<?xf32>, memref<?xi32>, memref<?xi32>, memref<?xf32>, memref<?xi32>, memref<?xi32>, memref<?xf32>, memref<1xi64>
  return
}

// -----

func.func @f(%a: memref<?xi32>, %b: memref<?xi32>, %c: memref<?xf32>, %d: memref<?xi32>, %e: memref<?xi32>, %f: memref<?xf64>, %g: memref<?xi32>, %h: memref<?xi32>, %i: memref<?xf32>, %j: memref<1xi32>) {
  // expected-error @+1 {{'right_values' must have the same element type as 'left_values'}}
  sparsewave.csr_elementwise %a, %b, %c, %d, %e, %f, %g, %h, %i, %j kind = "add" : memref<?xi32>, memref<?xi32>, memref<?xf32>, memref<?xi32>, memref<?xi32>, memref<?xf64>, memref<?xi32>, memref<?xi32>, memref<?xf32>, memref<1xi32>
  return
}
