// A min-plus product over the stored entries. An empty row keeps its initial value.
//
// PRINTS: 4 6 1e+30 2 6 2

#csr = #sparse_tensor.encoding<{ map = (i, j) -> (i : dense, j : compressed) }>

func.func @kernel(%x0: tensor<6x6xf64, #csr>, %x1: tensor<6xf64>, %x2: tensor<6xf64>) -> tensor<6xf64> {
  %result = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%x0, %x1 : tensor<6x6xf64, #csr>, tensor<6xf64>) outs(%x2 : tensor<6xf64>) {
  ^bb0(%a: f64, %b: f64, %o: f64):
    %u = sparse_tensor.binary %a, %b : f64, f64 to f64
      overlap = {
      ^bb0(%p: f64, %q: f64):
        %m = arith.addf %p, %q : f64
        sparse_tensor.yield %m : f64
      }
      left = {} right = {}
    %z = arith.constant 1.0e30 : f64
    %r = sparse_tensor.reduce %o, %u, %z : f64 {
      ^bb0(%p: f64, %q: f64):
        %s = arith.minimumf %p, %q : f64
        sparse_tensor.yield %s : f64
      }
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
  %v2 = arith.constant dense<[1.0e30, 1.0e30, 1.0e30, 1.0e30, 1.0e30, 1.0e30]> : tensor<6xf64>
  %dense = call @kernel(%v0, %v1, %v2) : (tensor<6x6xf64, #csr>, tensor<6xf64>, tensor<6xf64>) -> tensor<6xf64>
  %any = tensor.cast %dense : tensor<6xf64> to tensor<*xf64>
  call @printMemrefF64(%any) : (tensor<*xf64>) -> ()
  return
}
