// The sum of all entries, added to a scalar.
//
// PRINTS: 30

#dcsr = #sparse_tensor.encoding<{ map = (i, j) -> (i : compressed, j : compressed) }>

func.func @kernel(%x0: tensor<6x6xf64, #dcsr>, %x1: tensor<f64>) -> tensor<f64> {
  %result = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> ()>],
      iterator_types = ["reduction", "reduction"]}
      ins(%x0 : tensor<6x6xf64, #dcsr>) outs(%x1 : tensor<f64>) {
  ^bb0(%a: f64, %o: f64):
    %r = arith.addf %o, %a : f64
    linalg.yield %r : f64
  } -> tensor<f64>
  return %result : tensor<f64>
}

func.func private @printMemrefF64(tensor<*xf64> {bufferization.access = "read"})

func.func @main() {
  %d0 = arith.constant dense<[
    [3.0, 3.0, 0.0, 5.0, 0.0, 0.0], [0.0, 0.0, 0.0, 2.0, 5.0, 0.0],
    [0.0, 0.0, 0.0, 0.0, 0.0, 0.0], [1.0, 0.0, 0.0, 4.0, 0.0, 0.0],
    [0.0, 2.0, 0.0, 0.0, 0.0, 0.0], [1.0, 0.0, 0.0, 0.0, 2.0, 0.0]
  ]> : tensor<6x6xf64>
  %v0 = sparse_tensor.convert %d0 : tensor<6x6xf64> to tensor<6x6xf64, #dcsr>
  %v1 = arith.constant dense<2.0> : tensor<f64>
  %dense = call @kernel(%v0, %v1) : (tensor<6x6xf64, #dcsr>, tensor<f64>) -> tensor<f64>
  %any = tensor.cast %dense : tensor<f64> to tensor<*xf64>
  call @printMemrefF64(%any) : (tensor<*xf64>) -> ()
  return
}
