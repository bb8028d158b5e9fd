// y += A x, in i32.
//
// PRINTS: 38 30 1 19 12 14

#csr = #sparse_tensor.encoding<{ map = (i, j) -> (i : dense, j : compressed) }>

func.func @kernel(%x0: tensor<6x6xi32, #csr>, %x1: tensor<6xi32>, %x2: tensor<6xi32>) -> tensor<6xi32> {
  %result = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%x0, %x1 : tensor<6x6xi32, #csr>, tensor<6xi32>) outs(%x2 : tensor<6xi32>) {
  ^bb0(%a: i32, %b: i32, %o: i32):
    %m = arith.muli %a, %b : i32
    %r = arith.addi %o, %m : i32
    linalg.yield %r : i32
  } -> tensor<6xi32>
  return %result : tensor<6xi32>
}

func.func private @printMemrefI32(tensor<*xi32> {bufferization.access = "read"})

func.func @main() {
  %d0 = arith.constant dense<[
    [3, 3, 0, 5, 0, 0], [0, 0, 0, 2, 5, 0],
    [0, 0, 0, 0, 0, 0], [1, 0, 0, 4, 0, 0],
    [0, 2, 0, 0, 0, 0], [1, 0, 0, 0, 2, 0]
  ]> : tensor<6x6xi32>
  %v0 = sparse_tensor.convert %d0 : tensor<6x6xi32> to tensor<6x6xi32, #csr>
  %v1 = arith.constant dense<[1, 4, 5, 4, 4, 3]> : tensor<6xi32>
  %v2 = arith.constant dense<[3, 2, 1, 2, 4, 5]> : tensor<6xi32>
  %dense = call @kernel(%v0, %v1, %v2) : (tensor<6x6xi32, #csr>, tensor<6xi32>, tensor<6xi32>) -> tensor<6xi32>
  %any = tensor.cast %dense : tensor<6xi32> to tensor<*xi32>
  call @printMemrefI32(%any) : (tensor<*xi32>) -> ()
  return
}
