// A dense product, sampled and scaled by a CSR tensor whose values it replaces.
//
//   | 1  .  2 |     | 1  2 |   | 1  0  2 |
//   | .  3  . |  *  | 3  4 | x | 0  1  1 |
//
// PRINTS: [1,  8,  12]

#csr = #sparse_tensor.encoding<{
  map = (i, j) -> (i : dense, j : compressed), posWidth = 32, crdWidth = 32
}>
!sparse = tensor<2x3xf32, #csr>

func.func @sddmm(%sample: !sparse, %lhs: tensor<2x2xf32>, %rhs: tensor<2x3xf32>) -> !sparse {
  %zero = arith.constant 0.0 : f32
  %zeros = linalg.fill ins(%zero : f32) outs(%sample : !sparse) -> !sparse
  %result = linalg.generic {
    indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>,
                     affine_map<(i, j, k) -> (i, j)>, affine_map<(i, j, k) -> (i, j)>],
    iterator_types = ["parallel", "parallel", "reduction"]
  } ins(%lhs, %rhs, %sample : tensor<2x2xf32>, tensor<2x3xf32>, !sparse) outs(%zeros : !sparse) {
  ^bb0(%left: f32, %right: f32, %weight: f32, %sum: f32):
    %product = arith.mulf %left, %right : f32
    %weighted = arith.mulf %weight, %product : f32
    %next = arith.addf %sum, %weighted : f32
    linalg.yield %next : f32
  } -> !sparse
  return %result : !sparse
}

memref.global "private" @values : memref<3xf32> = dense<[1.0, 2.0, 3.0]>

func.func @main() {
  %offsets = arith.constant dense<[0, 2, 3]> : tensor<3xi32>
  %columns = arith.constant dense<[0, 2, 1]> : tensor<3xi32>
  %host = memref.get_global @values : memref<3xf32>
  %unranked = memref.cast %host : memref<3xf32> to memref<*xf32>
  gpu.host_register %unranked : memref<*xf32>
  %values = bufferization.to_tensor %host restrict writable : memref<3xf32> to tensor<3xf32>
  %sample = sparse_tensor.assemble (%offsets, %columns), %values
      : (tensor<3xi32>, tensor<3xi32>), tensor<3xf32> to !sparse
  %lhs = arith.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %rhs = arith.constant dense<[[1.0, 0.0, 2.0], [0.0, 1.0, 1.0]]> : tensor<2x3xf32>

  %result = call @sddmm(%sample, %lhs, %rhs)
      : (!sparse, tensor<2x2xf32>, tensor<2x3xf32>) -> !sparse

  %sampled = sparse_tensor.values %result : !sparse to memref<?xf32>
  %printable = memref.cast %sampled : memref<?xf32> to memref<*xf32>
  call @printMemrefF32(%printable) : (memref<*xf32>) -> ()
  return
}

func.func private @printMemrefF32(memref<*xf32>)
