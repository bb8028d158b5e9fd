// A dense batch times the transpose of sparse weights.
//
// PRINTS: 37 9 0 12 10 6 19 29 0 10 2 12 20 7 0 5 8 3 32 23 0 17 6 7 40 30 0 22 6 10 30 21 0 15 4 9

#csr = #sparse_tensor.encoding<{ map = (i, j) -> (i : dense, j : compressed) }>

func.func @kernel(%x0: tensor<6x6xf64>, %x1: tensor<6x6xf64, #csr>, %x2: tensor<6x6xf64>) -> tensor<6x6xf64> {
  %zero = arith.constant 0.0 : f64
  %initial = linalg.fill ins(%zero : f64)
      outs(%x2 : tensor<6x6xf64>) -> tensor<6x6xf64>
  %result = linalg.generic {indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (j, k)>, affine_map<(i, j, k) -> (i, j)>],
      iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%x0, %x1 : tensor<6x6xf64>, tensor<6x6xf64, #csr>) outs(%initial : tensor<6x6xf64>) {
  ^bb0(%a: f64, %b: f64, %o: f64):
    %m = arith.mulf %a, %b : f64
    %r = arith.addf %o, %m : f64
    linalg.yield %r : f64
  } -> tensor<6x6xf64>
  return %result : tensor<6x6xf64>
}

func.func private @printMemrefF64(tensor<*xf64> {bufferization.access = "read"})

func.func @main() {
  %v0 = arith.constant dense<[
    [4.0, 5.0, 1.0, 2.0, 1.0, 2.0], [2.0, 1.0, 5.0, 2.0, 5.0, 4.0],
    [1.0, 4.0, 4.0, 1.0, 1.0, 2.0], [1.0, 3.0, 3.0, 4.0, 3.0, 3.0],
    [2.0, 3.0, 3.0, 5.0, 4.0, 4.0], [3.0, 2.0, 2.0, 3.0, 3.0, 2.0]
  ]> : tensor<6x6xf64>
  %d1 = arith.constant dense<[
    [3.0, 3.0, 0.0, 5.0, 0.0, 0.0], [0.0, 0.0, 0.0, 2.0, 5.0, 0.0],
    [0.0, 0.0, 0.0, 0.0, 0.0, 0.0], [1.0, 0.0, 0.0, 4.0, 0.0, 0.0],
    [0.0, 2.0, 0.0, 0.0, 0.0, 0.0], [1.0, 0.0, 0.0, 0.0, 2.0, 0.0]
  ]> : tensor<6x6xf64>
  %v1 = sparse_tensor.convert %d1 : tensor<6x6xf64> to tensor<6x6xf64, #csr>
  %v2 = arith.constant dense<[
    [1.0, 1.0, 1.0, 2.0, 3.0, 2.0], [1.0, 2.0, 4.0, 2.0, 5.0, 3.0],
    [1.0, 5.0, 5.0, 4.0, 1.0, 4.0], [4.0, 4.0, 4.0, 3.0, 2.0, 5.0],
    [5.0, 4.0, 2.0, 3.0, 3.0, 1.0], [1.0, 3.0, 3.0, 2.0, 2.0, 1.0]
  ]> : tensor<6x6xf64>
  %dense = call @kernel(%v0, %v1, %v2) : (tensor<6x6xf64>, tensor<6x6xf64, #csr>, tensor<6x6xf64>) -> tensor<6x6xf64>
  %any = tensor.cast %dense : tensor<6x6xf64> to tensor<*xf64>
  call @printMemrefF64(%any) : (tensor<*xf64>) -> ()
  return
}
