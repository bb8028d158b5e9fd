// RUN: sparsewave-opt %s --split-input-file --verify-diagnostics \
// RUN:   --convert-sparsewave-to-gpu='position-block-size=48 spmm-mapping=thread-per-position'

func.func @option_is_not_whole_waves(%count: index) {
  // expected-error @+1 {{block size must be a multiple of the wave size, 32, for the wave mapping, not 48}}
  sparsewave.position_parallel %count mapping = "wave" {
  ^bb0(%worker: index, %lane: index, %lanes: index):
  }
  return
}

// -----

func.func @own_size_is_not_whole_waves(%count: index) {
  // expected-error @+1 {{block size must be a multiple of the wave size, 32, for the wave mapping, not 33}}
  sparsewave.position_parallel %count mapping = "wave" block_size = 33 {
  ^bb0(%worker: index, %lane: index, %lanes: index):
  }
  return
}

// -----

func.func @scheduled_for_another_wave(%count: index) {
  // expected-error @+1 {{has sparsewave.wave_size = 64 : i64, but wave-size is 32}}
  sparsewave.position_parallel %count mapping = "wave" block_size = 64 {
  ^bb0(%worker: index, %lane: index, %lanes: index):
  } {sparsewave.wave_size = 64}
  return
}

// -----

func.func @nested(%count: index) {
  sparsewave.position_parallel %count mapping = "thread" {
  ^bb0(%worker: index, %zero: index, %one: index):
    // expected-error @+1 {{launches a kernel, so it cannot be inside 'sparsewave.position_parallel'}}
    sparsewave.position_parallel %count mapping = "thread" {
    ^bb0(%inner: index, %a: index, %b: index):
    }
  }
  return
}

// -----

!i = memref<?xi32>
!f = memref<?xf8E5M2>
func.func @eight_bits(%i: !i, %values: !f, %x: !f, %y: !f) {
  // expected-error @+1 {{has f8E5M2 elements, but kernels take f16, bf16, f32, f64}}
  sparsewave.spmv %i, %i, %values, %x, %y : !i, !i, !f, !f, !f
  return
}

// -----

!i = memref<?xi32>
!padded = memref<4x4xf32, strided<[8, 1]>>
func.func @padded_output(%i: !i, %values: memref<?xf32>, %b: !padded, %c: !padded) {
  // expected-error @+1 {{'c' must have the identity layout to be flattened, but is memref<4x4xf32, strided<[8, 1]>>}}
  sparsewave.spmm %i, %i, %values, %b, %c : !i, !i, memref<?xf32>, !padded, !padded
  return
}
