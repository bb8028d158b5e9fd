// The transpose of a CSR matrix times a vector, which reduces along columns.
//
// PRINTS: 10 11 0 29 26 0

#csr = #sparse_tensor.encoding<{ map = (i, j) -> (i : dense, j : compressed) }>

func.func @kernel(%x0: tensor<6x6xf64, #csr>, %x1: tensor<6xf64>, %x2: tensor<6xf64>) -> tensor<6xf64> {
  %zero = arith.constant 0.0 : f64
  %initial = linalg.fill ins(%zero : f64) outs(%x2 : tensor<6xf64>) -> tensor<6xf64>
  %result = linalg.generic {indexing_maps = [affine_map<(i, j) -> (j, i)>, affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%x0, %x1 : tensor<6x6xf64, #csr>, tensor<6xf64>) outs(%initial : tensor<6xf64>) {
  ^bb0(%a: f64, %b: f64, %o: f64):
    %m = arith.mulf %a, %b : f64
    %r = arith.addf %o, %m : f64
    linalg.yield %r : f64
  } -> tensor<6xf64>
  return %result : tensor<6xf64>
}

func.func private @printMemrefF64(tensor<*xf64> {bufferization.access = "read"})

func.func @main() {
  %d0 = arith.constant dense<[
    [3.0, 3.0, 0.0, 5.0, 0.0, 0.0], [0.0, 0.0, 0.0, 2.0, 5.0, 0.0],
    [0.0, 0.0, 0.0, 0.0, 0.0, 0.0], [1.0, 0.0, 0.0, 4.0, 0.0, 0.0],
    [0.0, 2.0, 0.0, 0.0, 0.0, 0.0], [1.0, 0.0, 0.0, 0.0, 2.0, 0.0]
  ]> : tensor<6x6xf64>
  %v0 = sparse_tensor.convert %d0 : tensor<6x6xf64> to tensor<6x6xf64, #csr>
  %v1 = arith.constant dense<[1.0, 4.0, 5.0, 4.0, 4.0, 3.0]> : tensor<6xf64>
  %v2 = arith.constant dense<[3.0, 2.0, 1.0, 2.0, 4.0, 5.0]> : tensor<6xf64>
  %dense = call @kernel(%v0, %v1, %v2) : (tensor<6x6xf64, #csr>, tensor<6xf64>, tensor<6xf64>) -> tensor<6xf64>
  %any = tensor.cast %dense : tensor<6xf64> to tensor<*xf64>
  call @printMemrefF64(%any) : (tensor<*xf64>) -> ()
  return
}
