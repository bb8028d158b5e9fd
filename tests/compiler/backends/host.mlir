// RUN: sparsewave-opt %s --sparsewave-to-amdgpu-pipeline=chip=gfx1101 --split-input-file \
// RUN:   --allow-unregistered-dialect --verify-diagnostics | sparsewave-exec --device emulator \
// RUN:   | FileCheck %s
// RUN: sparsewave-opt %s --sparsewave-to-nvptx-pipeline=chip=sm_90 --split-input-file \
// RUN:   --allow-unregistered-dialect --verify-diagnostics -o %t
// RUN: sparsewave-opt %s --sparsewave-to-amdgpu-pipeline='chip=gfx1101 lower-host=false' \
// RUN:   --split-input-file --allow-unregistered-dialect -o %t

memref.global "private" @matrix : memref<2x3xf32> = dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]>

func.func @show(%matrix: memref<?x?xf32>, %count: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %padding = arith.constant -1.0 : f32
  // CHECK: ( ( 5, 6, -1 ), ( -1, -1, -1 ) )
  %corner = vector.transfer_read %matrix[%c1, %c1], %padding : memref<?x?xf32>, vector<2x3xf32>
  vector.print %corner : vector<2x3xf32>

  // CHECK: ( 10, -3 )
  %zeros = arith.constant dense<0.0> : vector<2xf32>
  %sums = vector.multi_reduction <add>, %corner, %zeros [1] : vector<2x3xf32> to vector<2xf32>
  vector.print %sums : vector<2xf32>

  // CHECK: ( 1, 10, -1, -1 )
  vector.transfer_write %sums, %matrix[%c0, %c1] : vector<2xf32>, memref<?x?xf32>
  %copy = bufferization.clone %matrix : memref<?x?xf32> to memref<?x?xf32>
  %mask = vector.create_mask %count : vector<4xi1>
  %row = vector.mask %mask {
    vector.transfer_read %copy[%c0, %c0], %padding : memref<?x?xf32>, vector<4xf32>
  } : vector<4xi1> -> vector<4xf32>
  vector.print %row : vector<4xf32>
  return
}

func.func @main() {
  %matrix = memref.get_global @matrix : memref<2x3xf32>
  %dynamic = memref.cast %matrix : memref<2x3xf32> to memref<?x?xf32>
  %c2 = arith.constant 2 : index
  call @show(%dynamic, %c2) : (memref<?x?xf32>, index) -> ()
  return
}

// -----

func.func @among_casts(%out: memref<?xf32>, %value: f32) {
  // expected-error @below {{'gpu.thread_id' op cannot be lowered to LLVM in host code}}
  %thread = gpu.thread_id x
  memref.store %value, %out[%thread] : memref<?xf32>
  return
}

// -----

func.func @with_a_region(%out: memref<f32>, %value: f32) {
  // expected-error @below {{'async.execute' op cannot be lowered to LLVM in host code}}
  %token = async.execute {
    memref.store %value, %out[] : memref<f32>
    async.yield
  }
  async.await %token : !async.token
  return
}

// -----

func.func @only_a_cast(%number: i32) -> f32 {
  // expected-error @below {{'builtin.unrealized_conversion_cast' op cannot be lowered}}
  %cast = builtin.unrealized_conversion_cast %number : i32 to f32
  return %cast : f32
}

// -----

// expected-error @below {{'other.op' op cannot be lowered to LLVM in host code}}
"other.op"() : () -> ()
