// C = A B, with A in blocks of 2 x 3.
//
// PRINTS: 23 33 33 32 33 33 12 21 21 33 26 26 0 0 0 0 0 0 8 17 13 18 13 14 4 2 10 4 10 8 8 11 7 12 9 10

#bsr23 = #sparse_tensor.encoding<{ map = (i, j) -> (i floordiv 2 : dense, j floordiv 3 : compressed, i mod 2 : dense, j mod 3 : dense) }>

func.func @kernel(%x0: tensor<6x6xf64, #bsr23>, %x1: tensor<6x6xf64>, %x2: tensor<6x6xf64>) -> tensor<6x6xf64> {
  %zero = arith.constant 0.0 : f64
  %initial = linalg.fill ins(%zero : f64)
      outs(%x2 : tensor<6x6xf64>) -> tensor<6x6xf64>
  %result = linalg.matmul ins(%x0, %x1 : tensor<6x6xf64, #bsr23>, tensor<6x6xf64>)
      outs(%initial : tensor<6x6xf64>) -> tensor<6x6xf64>
  return %result : tensor<6x6xf64>
}

func.func private @printMemrefF64(tensor<*xf64> {bufferization.access = "read"})

func.func @main() {
  %d0 = arith.constant dense<[
    [3.0, 3.0, 0.0, 5.0, 0.0, 0.0], [0.0, 0.0, 0.0, 2.0, 5.0, 0.0],
    [0.0, 0.0, 0.0, 0.0, 0.0, 0.0], [1.0, 0.0, 0.0, 4.0, 0.0, 0.0],
    [0.0, 2.0, 0.0, 0.0, 0.0, 0.0], [1.0, 0.0, 0.0, 0.0, 2.0, 0.0]
  ]> : tensor<6x6xf64>
  %v0 = sparse_tensor.convert %d0 : tensor<6x6xf64> to tensor<6x6xf64, #bsr23>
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
  %dense = call @kernel(%v0, %v1, %v2) : (tensor<6x6xf64, #bsr23>, tensor<6x6xf64>, tensor<6x6xf64>) -> tensor<6x6xf64>
  %any = tensor.cast %dense : tensor<6x6xf64> to tensor<*xf64>
  call @printMemrefF64(%any) : (tensor<*xf64>) -> ()
  return
}
