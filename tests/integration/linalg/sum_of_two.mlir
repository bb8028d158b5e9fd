// The sum of two CSR matrices has the union of their patterns.
//
// PRINTS: 3 4 0 6 0 0 0 0 0 7 5 3 0 2 0 1 5 4 1 4 3 9 5 2 3 2 4 0 0 5 1 0 0 1 2 3

#csr = #sparse_tensor.encoding<{ map = (i, j) -> (i : dense, j : compressed) }>

func.func @kernel(%x0: tensor<6x6xf64, #csr>, %x1: tensor<6x6xf64, #csr>) -> tensor<6x6xf64, #csr> {
  %initial = tensor.empty() : tensor<6x6xf64, #csr>
  %result = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%x0, %x1 : tensor<6x6xf64, #csr>, tensor<6x6xf64, #csr>) outs(%initial : tensor<6x6xf64, #csr>) {
  ^bb0(%a: f64, %b: f64, %o: f64):
    %r = arith.addf %a, %b : f64
    linalg.yield %r : f64
  } -> tensor<6x6xf64, #csr>
  return %result : tensor<6x6xf64, #csr>
}

func.func private @printMemrefF64(tensor<*xf64> {bufferization.access = "read"})

func.func @main() {
  %d0 = arith.constant dense<[
    [3.0, 3.0, 0.0, 5.0, 0.0, 0.0], [0.0, 0.0, 0.0, 2.0, 5.0, 0.0],
    [0.0, 0.0, 0.0, 0.0, 0.0, 0.0], [1.0, 0.0, 0.0, 4.0, 0.0, 0.0],
    [0.0, 2.0, 0.0, 0.0, 0.0, 0.0], [1.0, 0.0, 0.0, 0.0, 2.0, 0.0]
  ]> : tensor<6x6xf64>
  %v0 = sparse_tensor.convert %d0 : tensor<6x6xf64> to tensor<6x6xf64, #csr>
  %d1 = arith.constant dense<[
    [0.0, 1.0, 0.0, 1.0, 0.0, 0.0], [0.0, 0.0, 0.0, 5.0, 0.0, 3.0],
    [0.0, 2.0, 0.0, 1.0, 5.0, 4.0], [0.0, 4.0, 3.0, 5.0, 5.0, 2.0],
    [3.0, 0.0, 4.0, 0.0, 0.0, 5.0], [0.0, 0.0, 0.0, 1.0, 0.0, 3.0]
  ]> : tensor<6x6xf64>
  %v1 = sparse_tensor.convert %d1 : tensor<6x6xf64> to tensor<6x6xf64, #csr>
  %sparse = call @kernel(%v0, %v1) : (tensor<6x6xf64, #csr>, tensor<6x6xf64, #csr>) -> tensor<6x6xf64, #csr>
  %dense = sparse_tensor.convert %sparse : tensor<6x6xf64, #csr> to tensor<6x6xf64>
  %any = tensor.cast %dense : tensor<6x6xf64> to tensor<*xf64>
  call @printMemrefF64(%any) : (tensor<*xf64>) -> ()
  return
}
