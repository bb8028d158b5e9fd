// A matrix of 2 x 2 blocks times a dense one.
//
//   | .  .  1  2 |   | 1  0 |
//   | .  .  3  4 |   | 0  1 |
//   | 5  6  .  . | x | 1  1 |
//   | 7  8  .  . |   | 2  0 |
//
// PRINTS: [[5,   1],
// PRINTS:  [11,   3],
// PRINTS:  [5,   6],
// PRINTS:  [7,   8]]

#bsr = #sparse_tensor.encoding<{
  map = (i, j) -> (i floordiv 2 : dense, j floordiv 2 : compressed, i mod 2 : dense, j mod 2 : dense),
  posWidth = 32, crdWidth = 32
}>

func.func @spmm(%A: tensor<4x4xf32, #bsr>, %B: tensor<4x2xf32>) -> tensor<4x2xf32> {
  %zeros = arith.constant dense<0.0> : tensor<4x2xf32>
  %C = linalg.matmul ins(%A, %B : tensor<4x4xf32, #bsr>, tensor<4x2xf32>)
                     outs(%zeros : tensor<4x2xf32>) -> tensor<4x2xf32>
  return %C : tensor<4x2xf32>
}

func.func @main() {
  %offsets = arith.constant dense<[0, 1, 2]> : tensor<3xi32>
  %columns = arith.constant dense<[1, 0]> : tensor<2xi32>
  %blocks = arith.constant dense<[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0]> : tensor<8xf32>
  %A = sparse_tensor.assemble (%offsets, %columns), %blocks
      : (tensor<3xi32>, tensor<2xi32>), tensor<8xf32> to tensor<4x4xf32, #bsr>
  %B = arith.constant dense<[[1.0, 0.0], [0.0, 1.0], [1.0, 1.0], [2.0, 0.0]]> : tensor<4x2xf32>

  %C = call @spmm(%A, %B) : (tensor<4x4xf32, #bsr>, tensor<4x2xf32>) -> tensor<4x2xf32>

  %buffer = bufferization.to_buffer %C read_only : tensor<4x2xf32> to memref<4x2xf32>
  %unranked = memref.cast %buffer : memref<4x2xf32> to memref<*xf32>
  call @printMemrefF32(%unranked) : (memref<*xf32>) -> ()
  return
}

func.func private @printMemrefF32(memref<*xf32>)
