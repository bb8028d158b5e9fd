// Each stored value gains its element of a dense product.
//
// PRINTS: 63 61 0 47 0 0 0 0 0 48 95 0 0 0 0 0 0 0 55 0 0 42 0 0 0 84 0 0 0 0 54 0 0 0 75 0

#csr = #sparse_tensor.encoding<{ map = (i, j) -> (i : dense, j : compressed) }>

func.func @kernel(%x0: tensor<6x6xf64>, %x1: tensor<6x6xf64>, %x2: tensor<6x6xf64, #csr>) -> tensor<6x6xf64, #csr> {
  %result = linalg.generic {indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>, affine_map<(i, j, k) -> (i, j)>],
      iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%x0, %x1 : tensor<6x6xf64>, tensor<6x6xf64>) outs(%x2 : tensor<6x6xf64, #csr>) {
  ^bb0(%a: f64, %b: f64, %o: f64):
    %u = sparse_tensor.unary %o : f64 to f64
      present = {
      ^bb0(%p: f64):
        %m = arith.mulf %a, %b : f64
        sparse_tensor.yield %m : f64
      }
      absent = {}
    %z = arith.constant 0.0 : f64
    %r = sparse_tensor.reduce %o, %u, %z : f64 {
      ^bb0(%p: f64, %q: f64):
        %s = arith.addf %p, %q : f64
        sparse_tensor.yield %s : f64
      }
    linalg.yield %r : f64
  } -> tensor<6x6xf64, #csr>
  return %result : tensor<6x6xf64, #csr>
}

func.func private @printMemrefF64(tensor<*xf64> {bufferization.access = "read"})

func.func @main() {
  %v0 = arith.constant dense<[
    [4.0, 5.0, 1.0, 2.0, 1.0, 2.0], [2.0, 1.0, 5.0, 2.0, 5.0, 4.0],
    [1.0, 4.0, 4.0, 1.0, 1.0, 2.0], [1.0, 3.0, 3.0, 4.0, 3.0, 3.0],
    [2.0, 3.0, 3.0, 5.0, 4.0, 4.0], [3.0, 2.0, 2.0, 3.0, 3.0, 2.0]
  ]> : tensor<6x6xf64>
  %v1 = arith.constant dense<[
    [5.0, 3.0, 2.0, 4.0, 5.0, 2.0], [5.0, 4.0, 4.0, 3.0, 5.0, 1.0],
    [1.0, 5.0, 3.0, 3.0, 4.0, 2.0], [4.0, 5.0, 5.0, 1.0, 5.0, 4.0],
    [4.0, 1.0, 5.0, 2.0, 5.0, 2.0], [1.0, 5.0, 3.0, 2.0, 5.0, 5.0]
  ]> : tensor<6x6xf64>
  %d2 = arith.constant dense<[
    [3.0, 3.0, 0.0, 5.0, 0.0, 0.0], [0.0, 0.0, 0.0, 2.0, 5.0, 0.0],
    [0.0, 0.0, 0.0, 0.0, 0.0, 0.0], [1.0, 0.0, 0.0, 4.0, 0.0, 0.0],
    [0.0, 2.0, 0.0, 0.0, 0.0, 0.0], [1.0, 0.0, 0.0, 0.0, 2.0, 0.0]
  ]> : tensor<6x6xf64>
  %v2 = sparse_tensor.convert %d2 : tensor<6x6xf64> to tensor<6x6xf64, #csr>
  %sparse = call @kernel(%v0, %v1, %v2) : (tensor<6x6xf64>, tensor<6x6xf64>, tensor<6x6xf64, #csr>) -> tensor<6x6xf64, #csr>
  %dense = sparse_tensor.convert %sparse : tensor<6x6xf64, #csr> to tensor<6x6xf64>
  %any = tensor.cast %dense : tensor<6x6xf64> to tensor<*xf64>
  call @printMemrefF64(%any) : (tensor<*xf64>) -> ()
  return
}
