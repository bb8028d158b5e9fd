// C += A B, with A in CSC.
//
// PRINTS: 24 34 34 34 36 35 13 23 25 35 31 29 1 5 5 4 1 4 12 21 17 21 15 19 9 6 12 7 13 9 9 14 10 14 11 11

#csc = #sparse_tensor.encoding<{ map = (i, j) -> (j : dense, i : compressed) }>

func.func @kernel(%x0: tensor<6x6xf64, #csc>, %x1: tensor<6x6xf64>, %x2: tensor<6x6xf64>) -> tensor<6x6xf64> {
  %result = linalg.matmul ins(%x0, %x1 : tensor<6x6xf64, #csc>, tensor<6x6xf64>)
      outs(%x2 : tensor<6x6xf64>) -> tensor<6x6xf64>
  return %result : tensor<6x6xf64>
}

func.func private @printMemrefF64(tensor<*xf64> {bufferization.access = "read"})

func.func @main() {
  %d0 = arith.constant dense<[
    [3.0, 3.0, 0.0, 5.0, 0.0, 0.0], [0.0, 0.0, 0.0, 2.0, 5.0, 0.0],
    [0.0, 0.0, 0.0, 0.0, 0.0, 0.0], [1.0, 0.0, 0.0, 4.0, 0.0, 0.0],
    [0.0, 2.0, 0.0, 0.0, 0.0, 0.0], [1.0, 0.0, 0.0, 0.0, 2.0, 0.0]
  ]> : tensor<6x6xf64>
  %v0 = sparse_tensor.convert %d0 : tensor<6x6xf64> to tensor<6x6xf64, #csc>
  %v1 = arith.constant dense<[
    [4.0, 5.0, 1.0, 2.0, 1.0, 2.0], [2.0, 1.0, 5.0, 2.0, 5.0, 4.0],
    [1.0, 4.0, 4.0, 1.0, 1.0, 2.0], [1.0, 3.0, 3.0, 4.0, 3.0, 3.0],
    [2.0, 3.0, 3.0, 5.0, 4.0, 4.0], [3.0, 2.0, 2.0, 3.0, 3.0, 2.0]
  ]> : tensor<6x6xf64>
  %v2 = arith.constant dense<[
    [1.0, 1.0, 1.0, 2.0, 3.0, 2.0], [1.0, 2.0, 4.0, 2.0, 5.0, 3.0],
    [1.0, 5.0, 5.0, 4.0, 1.0, 4.0], [4.0, 4.0, 4.0, 3.0, 2.0, 5.0],
    [5.0, 4.0, 2.0, 3.0, 3.0, 1.0], [1.0, 3.0, 3.0, 2.0, 2.0, 1.0]
  ]> : tensor<6x6xf64>
  %dense = call @kernel(%v0, %v1, %v2) : (tensor<6x6xf64, #csc>, tensor<6x6xf64>, tensor<6x6xf64>) -> tensor<6x6xf64>
  %any = tensor.cast %dense : tensor<6x6xf64> to tensor<*xf64>
  call @printMemrefF64(%any) : (tensor<*xf64>) -> ()
  return
}
