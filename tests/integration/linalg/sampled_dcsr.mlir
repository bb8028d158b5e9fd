// A DCSR matrix samples a dense product, which is added to a dense output.
//
// PRINTS: 181 175 1 212 3 2 1 2 4 94 455 3 1 5 5 4 1 4 58 4 4 155 2 5 5 168 2 3 3 1 54 3 3 2 148 1

#dcsr = #sparse_tensor.encoding<{ map = (i, j) -> (i : compressed, j : compressed) }>

func.func @kernel(%x0: tensor<6x6xf64, #dcsr>, %x1: tensor<6x6xf64>, %x2: tensor<6x6xf64>, %x3: tensor<6x6xf64>) -> tensor<6x6xf64> {
  %result = linalg.generic {indexing_maps = [affine_map<(i, j, k) -> (i, j)>, affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>, affine_map<(i, j, k) -> (i, j)>],
      iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%x0, %x1, %x2 : tensor<6x6xf64, #dcsr>, tensor<6x6xf64>, tensor<6x6xf64>) outs(%x3 : tensor<6x6xf64>) {
  ^bb0(%a: f64, %b: f64, %c: f64, %o: f64):
    %m = arith.mulf %a, %b : f64
    %n = arith.mulf %m, %c : f64
    %r = arith.addf %o, %n : f64
    linalg.yield %r : f64
  } -> tensor<6x6xf64>
  return %result : tensor<6x6xf64>
}

func.func private @printMemrefF64(tensor<*xf64> {bufferization.access = "read"})

func.func @main() {
  %d0 = arith.constant dense<[
    [3.0, 3.0, 0.0, 5.0, 0.0, 0.0], [0.0, 0.0, 0.0, 2.0, 5.0, 0.0],
    [0.0, 0.0, 0.0, 0.0, 0.0, 0.0], [1.0, 0.0, 0.0, 4.0, 0.0, 0.0],
    [0.0, 2.0, 0.0, 0.0, 0.0, 0.0], [1.0, 0.0, 0.0, 0.0, 2.0, 0.0]
  ]> : tensor<6x6xf64>
  %v0 = sparse_tensor.convert %d0 : tensor<6x6xf64> to tensor<6x6xf64, #dcsr>
  %v1 = arith.constant dense<[
    [4.0, 5.0, 1.0, 2.0, 1.0, 2.0], [2.0, 1.0, 5.0, 2.0, 5.0, 4.0],
    [1.0, 4.0, 4.0, 1.0, 1.0, 2.0], [1.0, 3.0, 3.0, 4.0, 3.0, 3.0],
    [2.0, 3.0, 3.0, 5.0, 4.0, 4.0], [3.0, 2.0, 2.0, 3.0, 3.0, 2.0]
  ]> : tensor<6x6xf64>
  %v2 = arith.constant dense<[
    [5.0, 3.0, 2.0, 4.0, 5.0, 2.0], [5.0, 4.0, 4.0, 3.0, 5.0, 1.0],
    [1.0, 5.0, 3.0, 3.0, 4.0, 2.0], [4.0, 5.0, 5.0, 1.0, 5.0, 4.0],
    [4.0, 1.0, 5.0, 2.0, 5.0, 2.0], [1.0, 5.0, 3.0, 2.0, 5.0, 5.0]
  ]> : tensor<6x6xf64>
  %v3 = arith.constant dense<[
    [1.0, 1.0, 1.0, 2.0, 3.0, 2.0], [1.0, 2.0, 4.0, 2.0, 5.0, 3.0],
    [1.0, 5.0, 5.0, 4.0, 1.0, 4.0], [4.0, 4.0, 4.0, 3.0, 2.0, 5.0],
    [5.0, 4.0, 2.0, 3.0, 3.0, 1.0], [1.0, 3.0, 3.0, 2.0, 2.0, 1.0]
  ]> : tensor<6x6xf64>
  %dense = call @kernel(%v0, %v1, %v2, %v3) : (tensor<6x6xf64, #dcsr>, tensor<6x6xf64>, tensor<6x6xf64>, tensor<6x6xf64>) -> tensor<6x6xf64>
  %any = tensor.cast %dense : tensor<6x6xf64> to tensor<*xf64>
  call @printMemrefF64(%any) : (tensor<*xf64>) -> ()
  return
}
