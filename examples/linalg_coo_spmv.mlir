// A COO tensor times a vector, all in tensors: the pipeline makes and registers every buffer.
// Each entry's row and column lie side by side, and the arrays have room for one entry more.
//
//   | 0  2  0 |   | 1   |
//   | 0  0  0 | x | 10  |
//   | 3  0  4 |   | 100 |
//
// PRINTS: [20,  0,  403]

#coo = #sparse_tensor.encoding<{ map = (i, j) -> (i : compressed(nonunique), j : singleton) }>

func.func @main() {
  %range = arith.constant dense<[0, 3]> : tensor<2xindex>
  %places = arith.constant dense<[[0, 1], [2, 0], [2, 2], [1, 1]]> : tensor<4x2xindex>
  %values = arith.constant dense<[2.0, 3.0, 4.0, 999.0]> : tensor<4xf64>
  %A = sparse_tensor.assemble (%range, %places), %values
      : (tensor<2xindex>, tensor<4x2xindex>), tensor<4xf64> to tensor<3x3xf64, #coo>
  %x = arith.constant dense<[1.0, 10.0, 100.0]> : tensor<3xf64>

  %zero = arith.constant 0.0 : f64
  %empty = tensor.empty() : tensor<3xf64>
  %zeros = linalg.fill ins(%zero : f64) outs(%empty : tensor<3xf64>) -> tensor<3xf64>
  %y = linalg.matvec ins(%A, %x : tensor<3x3xf64, #coo>, tensor<3xf64>)
                     outs(%zeros : tensor<3xf64>) -> tensor<3xf64>

  %unranked = tensor.cast %y : tensor<3xf64> to tensor<*xf64>
  call @printMemrefF64(%unranked) : (tensor<*xf64>) -> ()
  return
}

func.func private @printMemrefF64(tensor<*xf64>)
