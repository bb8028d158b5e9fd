// RUN: sparsewave-opt %s --split-input-file --verify-diagnostics

func.func @f(%a: memref<?xi32>, %b: memref<?xi32>, %c: memref<?xf32>, %d: memref<?x?xf32>, %e: memref<?xf32>) {
  // expected-error @+1 {{'x' must be a rank-1 memref, but is memref<?x?xf32>}}
  sparsewave.spmv %a, %b, %c, %d, %e : memref<?xi32>, memref<?xi32>, memref<?xf32>, memref<?x?xf32>, memref<?xf32>
  return
}

// -----

func.func @f(%a: memref<?xi32>, %b: memref<?xi32>, %c: memref<?xf32>, %d: memref<?xf32>, %e: tensor<4xf32>) {
  // expected-error @+1 {{'y' must be a rank-1 memref, but is tensor<4xf32>}}
  sparsewave.spmv %a, %b, %c, %d, %e : memref<?xi32>, memref<?xi32>, memref<?xf32>, memref<?xf32>, tensor<4xf32>
  return
}

// -----

func.func @f(%a: memref<?xf32>, %b: memref<?xi32>, %c: memref<?xf32>, %d: memref<?xf32>, %e: memref<?xf32>) {
  // expected-error @+1 {{'offsets' must have integer or index elements, but has f32}}
  sparsewave.spmv %a, %b, %c, %d, %e : memref<?xf32>, memref<?xi32>, memref<?xf32>, memref<?xf32>, memref<?xf32>
  return
}

// -----

func.func @f(%a: memref<?xi32>, %b: memref<?xindex>, %c: memref<?xf32>, %d: memref<?xf32>, %e: memref<?xf32>) {
  // expected-error @+1 {{'columns' must have the same element type as 'offsets', i32, but has index}}
  sparsewave.spmv %a, %b, %c, %d, %e : memref<?xi32>, memref<?xindex>, memref<?xf32>, memref<?xf32>, memref<?xf32>
  return
}

// -----

func.func @f(%a: memref<?xi32>, %b: memref<?xi32>, %c: memref<?xi32>, %d: memref<?xf32>, %e: memref<?xf32>) {
  // expected-error @+1 {{'values' must have floating-point elements, but has i32}}
  sparsewave.spmv %a, %b, %c, %d, %e : memref<?xi32>, memref<?xi32>, memref<?xi32>, memref<?xf32>, memref<?xf32>
  return
}

// -----

func.func @f(%a: memref<?xi32>, %b: memref<?xi32>, %c: memref<?xf32>, %d: memref<?xf64>, %e: memref<?xf32>) {
  // expected-error @+1 {{'x' must have the same element type as 'values', f32, but has f64}}
  sparsewave.spmv %a, %b, %c, %d, %e : memref<?xi32>, memref<?xi32>, memref<?xf32>, memref<?xf64>, memref<?xf32>
  return
}

// -----

func.func @f(%a: memref<4xi32>, %b: memref<?xi32>, %c: memref<?xf32>, %d: memref<?xf32>, %e: memref<4xf32>) {
  // expected-error @+1 {{the length of 'offsets' must be 5, one more than the length of 'y', but is 4}}
  sparsewave.spmv %a, %b, %c, %d, %e : memref<4xi32>, memref<?xi32>, memref<?xf32>, memref<?xf32>, memref<4xf32>
  return
}

// -----

func.func @f(%a: memref<0xi32>, %b: memref<?xi32>, %c: memref<?xf32>, %d: memref<?xf32>, %e: memref<?xf32>) {
  // expected-error @+1 {{the length of 'offsets' must be at least 1, but is 0}}
  sparsewave.spmv %a, %b, %c, %d, %e : memref<0xi32>, memref<?xi32>, memref<?xf32>, memref<?xf32>, memref<?xf32>
  return
}

// -----

func.func @f(%a: memref<?xi32>, %b: memref<7xi32>, %c: memref<8xf32>, %d: memref<?xf32>, %e: memref<?xf32>) {
  // expected-error @+1 {{the length of 'values' must match the length of 'columns', 7, but is 8}}
  sparsewave.spmv %a, %b, %c, %d, %e : memref<?xi32>, memref<7xi32>, memref<8xf32>, memref<?xf32>, memref<?xf32>
  return
}

// -----

func.func @f(%a: memref<?xi32>, %b: memref<?xi32>, %c: memref<?xf32>, %d: memref<?xf32>, %e: memref<?xf32>) {
  // expected-error @+1 {{'sparsewave.kernel_name' must be a non-empty string of printable ASCII, but is 3 : i64}}
  sparsewave.spmv %a, %b, %c, %d, %e {sparsewave.kernel_name = 3} : memref<?xi32>, memref<?xi32>, memref<?xf32>, memref<?xf32>, memref<?xf32>
  return
}

// -----

func.func @f(%a: memref<6xi32>, %b: memref<?xi32>, %c: memref<8xf32>, %d: memref<?xf32>, %e: memref<?xf32>) {
  // expected-error @+1 {{the length of 'values' must match the length of 'rows', 6, but is 8}}
  sparsewave.coo_spmv %a, %b, %c, %d, %e : memref<6xi32>, memref<?xi32>, memref<8xf32>, memref<?xf32>, memref<?xf32>
  return
}

// -----

func.func @f(%a: memref<?xi64>, %b: memref<?xi32>, %c: memref<?xf32>, %d: memref<?xf32>, %e: memref<?xf32>) {
  // expected-error @+1 {{'columns' must have the same element type as 'rows', i64, but has i32}}
  sparsewave.coo_spmv %a, %b, %c, %d, %e : memref<?xi64>, memref<?xi32>, memref<?xf32>, memref<?xf32>, memref<?xf32>
  return
}

// -----

func.func @f(%a: memref<?xi32>, %b: memref<?xi32>, %c: memref<?xf32>, %d: memref<?xf32>, %e: memref<?xf16>) {
  // expected-error @+1 {{'y' must have the same element type as 'values', f32, but has f16}}
  sparsewave.coo_spmv %a, %b, %c, %d, %e : memref<?xi32>, memref<?xi32>, memref<?xf32>, memref<?xf32>, memref<?xf16>
  return
}

// -----

func.func @f(%a: memref<?xi32>, %b: memref<?xi32>, %c: memref<?xf32>, %d: memref<?xf32>, %e: memref<?x?xf32>) {
  // expected-error @+1 {{'b' must be a rank-2 memref}}
  sparsewave.spmm %a, %b, %c, %d, %e : memref<?xi32>, memref<?xi32>, memref<?xf32>, memref<?xf32>, memref<?x?xf32>
  return
}

// -----

func.func @f(%a: memref<3xi32>, %b: memref<?xi32>, %c: memref<?xf32>, %d: memref<?x?xf32>, %e: memref<4x?xf32>) {
  // expected-error @+1 {{the length of 'offsets' must be 5, one more than the row count of 'c', but is 3}}
  sparsewave.spmm %a, %b, %c, %d, %e : memref<3xi32>, memref<?xi32>, memref<?xf32>, memref<?x?xf32>, memref<4x?xf32>
  return
}

// -----

func.func @f(%a: memref<?xi32>, %b: memref<?xi32>, %c: memref<?xf32>, %d: memref<?x3xf32>, %e: memref<?x4xf32>) {
  // expected-error @+1 {{the column count of 'c' must match the column count of 'b', 3, but is 4}}
  sparsewave.spmm %a, %b, %c, %d, %e : memref<?xi32>, memref<?xi32>, memref<?xf32>, memref<?x3xf32>, memref<?x4xf32>
  return
}

// -----

func.func @f(%a: memref<?xi32>, %b: memref<?xi32>, %c: memref<?xf32>, %d: memref<?x?xf32>, %e: memref<?x?xf32>) {
  // expected-error @+1 {{'block_size' must be at least 1, but is 0}}
  sparsewave.bsr_spmm %a, %b, %c, %d, %e block_size = 0 : memref<?xi32>, memref<?xi32>, memref<?xf32>, memref<?x?xf32>, memref<?x?xf32>
  return
}

// -----

func.func @f(%a: memref<?xi32>, %b: memref<?xi32>, %c: memref<?xf32>, %d: memref<?x?xf32>, %e: memref<5x?xf32>) {
  // expected-error @+1 {{the row count of 'c' must be divisible by the block size, 2, but is 5}}
  sparsewave.bsr_spmm %a, %b, %c, %d, %e block_size = 2 : memref<?xi32>, memref<?xi32>, memref<?xf32>, memref<?x?xf32>, memref<5x?xf32>
  return
}

// -----

func.func @f(%a: memref<?xi32>, %b: memref<?xi32>, %c: memref<?xf32>, %d: memref<3x?xf32>, %e: memref<?x?xf32>) {
  // expected-error @+1 {{the row count of 'b' must be divisible by the block size, 2, but is 3}}
  sparsewave.bsr_spmm %a, %b, %c, %d, %e block_size = 2 : memref<?xi32>, memref<?xi32>, memref<?xf32>, memref<3x?xf32>, memref<?x?xf32>
  return
}

// -----

func.func @f(%a: memref<5xi32>, %b: memref<?xi32>, %c: memref<?xf32>, %d: memref<?x?xf32>, %e: memref<4x?xf32>) {
  // expected-error @+1 {{the length of 'offsets' must be 3, one more than the row count of 'c' in blocks of 2, but is 5}}
  sparsewave.bsr_spmm %a, %b, %c, %d, %e block_size = 2 : memref<5xi32>, memref<?xi32>, memref<?xf32>, memref<?x?xf32>, memref<4x?xf32>
  return
}

// -----

func.func @f(%a: memref<?xi32>, %b: memref<3xi32>, %c: memref<8xf32>, %d: memref<?x?xf32>, %e: memref<?x?xf32>) {
  // expected-error @+1 {{the length of 'values' must be 12, 2 x 2 for each block, but is 8}}
  sparsewave.bsr_spmm %a, %b, %c, %d, %e block_size = 2 : memref<?xi32>, memref<3xi32>, memref<8xf32>, memref<?x?xf32>, memref<?x?xf32>
  return
}

// -----

func.func @f(%a: memref<?xi32>, %b: memref<?xi32>, %c: memref<7xf32>, %d: memref<?x?xf32>, %e: memref<?x?xf32>) {
  // expected-error @+1 {{the length of 'values' must be a multiple of 4}}
  sparsewave.bsr_spmm %a, %b, %c, %d, %e block_size = 2 : memref<?xi32>, memref<?xi32>, memref<7xf32>, memref<?x?xf32>, memref<?x?xf32>
  return
}

// -----

func.func @f(%a: memref<?xi32>, %b: memref<?xi32>, %c: memref<?xf32>, %d: memref<?x2xf32>, %e: memref<?x4xf32>) {
  // expected-error @+1 {{the column count of 'c' must match}}
  sparsewave.bsr_spmm %a, %b, %c, %d, %e block_size = 2 : memref<?xi32>, memref<?xi32>, memref<?xf32>, memref<?x2xf32>, memref<?x4xf32>
  return
}

// -----

func.func @f(%a: memref<?xi32>, %b: memref<?xi32>, %c: memref<?xf32>, %d: memref<?x?xf32>, %e: memref<?x?xf32>) {
  // expected-error @+1 {{'block_size' 4294967296 overflows the number of values}}
  sparsewave.bsr_spmm %a, %b, %c, %d, %e block_size = 4294967296 : memref<?xi32>, memref<?xi32>, memref<?xf32>, memref<?x?xf32>, memref<?x?xf32>
  return
}

// -----

func.func @f(%a: memref<?xi32>, %b: memref<?xi32>, %c: memref<?xf32>, %d: memref<?x3xf32>, %e: memref<4x?xf32>, %f: memref<?xf32>) {
  // expected-error @+1 {{the row count of 'rhs' must match the column count of 'lhs', 3, but is 4}}
  sparsewave.sddmm %a, %b, %c, %d, %e, %f {
  ^bb0(%x: f32, %y: f32):
    sparsewave.yield %x : f32
  } : memref<?xi32>, memref<?xi32>, memref<?xf32>, memref<?x3xf32>, memref<4x?xf32>, memref<?xf32>
  return
}

// -----

func.func @f(%a: memref<4xi32>, %b: memref<?xi32>, %c: memref<?xf32>, %d: memref<4x?xf32>, %e: memref<?x?xf32>, %f: memref<?xf32>) {
  // expected-error @+1 {{one more than the row count of 'lhs'}}
  sparsewave.sddmm %a, %b, %c, %d, %e, %f {
  ^bb0(%x: f32, %y: f32):
    sparsewave.yield %x : f32
  } : memref<4xi32>, memref<?xi32>, memref<?xf32>, memref<4x?xf32>, memref<?x?xf32>, memref<?xf32>
  return
}

// -----

func.func @f(%a: memref<?xi32>, %b: memref<?xi32>, %c: memref<6xf32>, %d: memref<?x?xf32>, %e: memref<?x?xf32>, %f: memref<5xf32>) {
  // expected-error @+1 {{the length of 'out' must match the length of 'values', 6, but is 5}}
  sparsewave.sddmm %a, %b, %c, %d, %e, %f {
  ^bb0(%x: f32, %y: f32):
    sparsewave.yield %x : f32
  } : memref<?xi32>, memref<?xi32>, memref<6xf32>, memref<?x?xf32>, memref<?x?xf32>, memref<5xf32>
  return
}

// -----

func.func @f(%a: memref<?xi32>, %b: memref<?xi32>, %c: memref<?xf32>, %d: memref<?x?xf32>, %e: memref<?x?xf32>, %f: memref<?xf32>) {
  // expected-error @+1 {{region must take (f32, f32), but takes (f32)}}
  sparsewave.sddmm %a, %b, %c, %d, %e, %f {
  ^bb0(%x: f32):
    sparsewave.yield %x : f32
  } : memref<?xi32>, memref<?xi32>, memref<?xf32>, memref<?x?xf32>, memref<?x?xf32>, memref<?xf32>
  return
}

// -----

func.func @f(%a: memref<?xi32>, %b: memref<?xi32>, %c: memref<?xf32>, %d: memref<?x?xf32>, %e: memref<?x?xf32>, %f: memref<?xf32>) {
  // expected-error @+1 {{region must yield (f32), but yields ()}}
  sparsewave.sddmm %a, %b, %c, %d, %e, %f {
  ^bb0(%x: f32, %y: f32):
    sparsewave.yield
  } : memref<?xi32>, memref<?xi32>, memref<?xf32>, memref<?x?xf32>, memref<?x?xf32>, memref<?xf32>
  return
}

// -----

func.func @f(%a: f32, %b: memref<?xf32>, %c: f32, %d: memref<?x?xf32>) {
  // expected-error @+1 {{'source' must have the rank of 'destination', 2, but has 1}}
  sparsewave.axpby %a, %b, %c, %d : f32, memref<?xf32>, f32, memref<?x?xf32>
  return
}

// -----

func.func @f(%a: f32, %b: memref<2x3x4xf32>, %c: f32, %d: memref<2x3x5xf32>) {
  // expected-error @+1 {{dimension 2 of 'source' must match dimension 2 of 'destination', 5, but is 4}}
  sparsewave.axpby %a, %b, %c, %d : f32, memref<2x3x4xf32>, f32, memref<2x3x5xf32>
  return
}

// -----

func.func @f(%a: f32, %b: memref<?xf16>, %c: f32, %d: memref<?xf32>) {
  // expected-error @+1 {{'source' must have the same element type as 'destination'}}
  sparsewave.axpby %a, %b, %c, %d : f32, memref<?xf16>, f32, memref<?xf32>
  return
}

// -----

func.func @f(%a: f32, %b: memref<?xf32>, %c: f64, %d: memref<?xf32>) {
  // expected-error @+1 {{'beta' must be f32, but is f64}}
  sparsewave.axpby %a, %b, %c, %d : f32, memref<?xf32>, f64, memref<?xf32>
  return
}

// -----

func.func @f(%a: memref<?xf32>, %b: memref<3xi32>, %c: memref<4xf32>) {
  // expected-error @+1 {{the length of 'destination' must match the length of 'indices', 3, but is 4}}
  sparsewave.gather %a, %b, %c : memref<?xf32>, memref<3xi32>, memref<4xf32>
  return
}
