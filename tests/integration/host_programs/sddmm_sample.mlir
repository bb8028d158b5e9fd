// SDDMM overwrites its sample's values only if they are writable, and nobody reads them again.
// Each function has one caller, since one that needs a copy would make it copy for all.
//
// RUN: sparsewave-opt %s --sparsewave-to-amdgpu-pipeline=chip=gfx1101 \
// RUN:   | sparsewave-exec --device emulator | FileCheck %s

#csr = #sparse_tensor.encoding<{ map = (i, j) -> (i : dense, j : compressed) }>
!sparse = tensor<2x2xf32, #csr>
!dense = tensor<2x2xf32>

#sddmm = {
  indexing_maps = [affine_map<(k, i, j) -> (i, j)>, affine_map<(k, i, j) -> (i, k)>,
                   affine_map<(k, i, j) -> (k, j)>, affine_map<(k, i, j) -> (i, j)>],
  iterator_types = ["reduction", "parallel", "parallel"]
}

func.func @of_a_last_use(%sample: !sparse) -> !sparse {
  %dense = arith.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : !dense
  %zero = arith.constant 0.0 : f32
  %zeros = linalg.fill ins(%zero : f32) outs(%sample : !sparse) -> !sparse
  %result = linalg.generic #sddmm ins(%sample, %dense, %dense : !sparse, !dense, !dense)
                                  outs(%zeros : !sparse) {
  ^bb0(%weight: f32, %left: f32, %right: f32, %sum: f32):
    %scaled = arith.mulf %left, %weight : f32
    %term = arith.mulf %scaled, %right : f32
    %next = arith.addf %term, %sum : f32
    linalg.yield %next : f32
  } -> !sparse
  return %result : !sparse
}

func.func @of_a_constant(%sample: !sparse) -> !sparse {
  %dense = arith.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : !dense
  %zero = arith.constant 0.0 : f32
  %zeros = linalg.fill ins(%zero : f32) outs(%sample : !sparse) -> !sparse
  %result = linalg.generic #sddmm ins(%sample, %dense, %dense : !sparse, !dense, !dense)
                                  outs(%zeros : !sparse) {
  ^bb0(%weight: f32, %left: f32, %right: f32, %sum: f32):
    %scaled = arith.mulf %left, %weight : f32
    %term = arith.mulf %scaled, %right : f32
    %next = arith.addf %term, %sum : f32
    linalg.yield %next : f32
  } -> !sparse
  return %result : !sparse
}

func.func @read_by_the_caller(%sample: !sparse) -> !sparse {
  %dense = arith.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : !dense
  %zero = arith.constant 0.0 : f32
  %zeros = linalg.fill ins(%zero : f32) outs(%sample : !sparse) -> !sparse
  %result = linalg.generic #sddmm ins(%sample, %dense, %dense : !sparse, !dense, !dense)
                                  outs(%zeros : !sparse) {
  ^bb0(%weight: f32, %left: f32, %right: f32, %sum: f32):
    %scaled = arith.mulf %left, %weight : f32
    %term = arith.mulf %scaled, %right : f32
    %next = arith.addf %term, %sum : f32
    linalg.yield %next : f32
  } -> !sparse
  return %result : !sparse
}

func.func @read_here(%sample: !sparse) -> !sparse {
  %dense = arith.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : !dense
  %zero = arith.constant 0.0 : f32
  %zeros = linalg.fill ins(%zero : f32) outs(%sample : !sparse) -> !sparse
  %result = linalg.generic #sddmm ins(%sample, %dense, %dense : !sparse, !dense, !dense)
                                  outs(%zeros : !sparse) {
  ^bb0(%weight: f32, %left: f32, %right: f32, %sum: f32):
    %scaled = arith.mulf %left, %weight : f32
    %term = arith.mulf %scaled, %right : f32
    %next = arith.addf %term, %sum : f32
    linalg.yield %next : f32
  } -> !sparse
  call @print(%sample) : (!sparse) -> ()
  return %result : !sparse
}

func.func @in_a_loop(%sample: !sparse) -> !sparse {
  %dense = arith.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : !dense
  %zero = arith.constant 0.0 : f32
  %zeros = linalg.fill ins(%zero : f32) outs(%sample : !sparse) -> !sparse
  %result = linalg.generic #sddmm ins(%sample, %dense, %dense : !sparse, !dense, !dense)
                                  outs(%zeros : !sparse) {
  ^bb0(%weight: f32, %left: f32, %right: f32, %sum: f32):
    %scaled = arith.mulf %left, %weight : f32
    %term = arith.mulf %scaled, %right : f32
    %next = arith.addf %term, %sum : f32
    linalg.yield %next : f32
  } -> !sparse
  return %result : !sparse
}

func.func private @printMemrefF32(memref<*xf32>)

func.func @print(%tensor: !sparse) {
  %values = sparse_tensor.values %tensor : !sparse to memref<?xf32>
  %unranked = memref.cast %values : memref<?xf32> to memref<*xf32>
  call @printMemrefF32(%unranked) : (memref<*xf32>) -> ()
  return
}

// The entries (0, 1) and (1, 0), and room for a third.
func.func @assemble(%values: tensor<3xf32>) -> !sparse {
  %offsets = arith.constant dense<[0, 1, 2]> : tensor<3xindex>
  %columns = arith.constant dense<[1, 0, 0]> : tensor<3xindex>
  %sample = sparse_tensor.assemble (%offsets, %columns), %values
      : (tensor<3xindex>, tensor<3xindex>), tensor<3xf32> to !sparse
  return %sample : !sparse
}

func.func @twos() -> memref<3xf32> {
  %buffer = memref.alloc() : memref<3xf32>
  %two = arith.constant 2.0 : f32
  linalg.fill ins(%two : f32) outs(%buffer : memref<3xf32>)
  %unranked = memref.cast %buffer : memref<3xf32> to memref<*xf32>
  gpu.host_register %unranked : memref<*xf32>
  return %buffer : memref<3xf32>
}

func.func @writable_sample() -> !sparse {
  %buffer = call @twos() : () -> memref<3xf32>
  %values = bufferization.to_tensor %buffer restrict writable : memref<3xf32> to tensor<3xf32>
  %sample = call @assemble(%values) : (tensor<3xf32>) -> !sparse
  return %sample : !sparse
}

func.func @main() {
  // CHECK: [20,  30,  2]
  %buffer = call @twos() : () -> memref<3xf32>
  %values = bufferization.to_tensor %buffer restrict writable : memref<3xf32> to tensor<3xf32>
  %last = call @assemble(%values) : (tensor<3xf32>) -> !sparse
  %in_place = call @of_a_last_use(%last) : (!sparse) -> !sparse
  %unranked = memref.cast %buffer : memref<3xf32> to memref<*xf32>
  call @printMemrefF32(%unranked) : (memref<*xf32>) -> ()

  // CHECK: [10,  15]
  %offsets = arith.constant dense<[0, 1, 2]> : tensor<3xindex>
  %columns = arith.constant dense<[1, 0]> : tensor<2xindex>
  %ones = arith.constant dense<1.0> : tensor<2xf32>
  %constant = sparse_tensor.assemble (%offsets, %columns), %ones
      : (tensor<3xindex>, tensor<2xindex>), tensor<2xf32> to !sparse
  %from_constant = call @of_a_constant(%constant) : (!sparse) -> !sparse
  call @print(%from_constant) : (!sparse) -> ()

  // CHECK: [20,  30]
  // CHECK: [2,  2]
  %kept = call @writable_sample() : () -> !sparse
  %from_kept = call @read_by_the_caller(%kept) : (!sparse) -> !sparse
  call @print(%from_kept) : (!sparse) -> ()
  call @print(%kept) : (!sparse) -> ()

  // CHECK: [2,  2]
  // CHECK: [20,  30]
  %given = call @writable_sample() : () -> !sparse
  %from_given = call @read_here(%given) : (!sparse) -> !sparse
  call @print(%from_given) : (!sparse) -> ()

  // CHECK-COUNT-2: [20,  30]
  %reused = call @writable_sample() : () -> !sparse
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  scf.for %trip = %c0 to %c2 step %c1 {
    %from_reused = func.call @in_a_loop(%reused) : (!sparse) -> !sparse
    func.call @print(%from_reused) : (!sparse) -> ()
  }
  return
}
