// A matrix times itself, and then the shortest ways of two steps beside each edge.
// An edge with no such way has no entry, so it shows 0 and not the identity.
//
// PRINTS: 0 0 6 26 0 0 0 12 0 0 0 0 0 0 0 0
// PRINTS: 0 0 5 6 0 0 0 7 0 0 0 0 0 0 0 0

!csr = tensor<4x4xf64, #sparse_tensor.encoding<{ map = (i, j) -> (i : dense, j : compressed) }>>

func.func @square(%A: !csr) -> !csr {
  %empty = tensor.empty() : !csr
  %square = linalg.matmul ins(%A, %A : !csr, !csr) outs(%empty : !csr) -> !csr
  return %square : !csr
}

func.func @detours(%A: !csr) -> !csr {
  %infinity = arith.constant 0x7FF0000000000000 : f64
  %empty = tensor.empty() : !csr
  %detours = linalg.generic {
    indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>,
                     affine_map<(i, j, k) -> (i, j)>, affine_map<(i, j, k) -> (i, j)>],
    iterator_types = ["parallel", "parallel", "reduction"]
  } ins(%A, %A, %A : !csr, !csr, !csr) outs(%empty : !csr) {
  ^bb0(%first: f64, %second: f64, %edge: f64, %so_far: f64):
    %length = sparse_tensor.binary %first, %second : f64, f64 to f64 overlap = {
    ^bb0(%x: f64, %y: f64):
      %sum = arith.addf %x, %y : f64
      sparse_tensor.yield %sum : f64
    } left = {} right = {}
    %beside = sparse_tensor.binary %length, %edge : f64, f64 to f64 overlap = {
    ^bb0(%x: f64, %y: f64):
      sparse_tensor.yield %x : f64
    } left = {} right = {}
    %least = sparse_tensor.reduce %so_far, %beside, %infinity : f64 {
    ^bb0(%x: f64, %y: f64):
      %is_less = arith.cmpf olt, %x, %y : f64
      %less = arith.select %is_less, %x, %y : f64
      sparse_tensor.yield %less : f64
    }
    linalg.yield %least : f64
  } -> !csr
  return %detours : !csr
}

func.func private @printMemrefF64(tensor<*xf64> {bufferization.access = "read"})

func.func @print(%A: !csr) {
  %dense = sparse_tensor.convert %A : !csr to tensor<4x4xf64>
  %any = tensor.cast %dense : tensor<4x4xf64> to tensor<*xf64>
  call @printMemrefF64(%any) : (tensor<*xf64>) -> ()
  return
}

func.func @main() {
  %dense = arith.constant dense<[
    [0.0, 2.0, 2.0, 9.0], [0.0, 0.0, 3.0, 9.0], [0.0, 0.0, 0.0, 4.0], [0.0, 0.0, 0.0, 0.0]
  ]> : tensor<4x4xf64>
  %A = sparse_tensor.convert %dense : tensor<4x4xf64> to !csr
  %square = call @square(%A) : (!csr) -> !csr
  call @print(%square) : (!csr) -> ()
  %detours = call @detours(%A) : (!csr) -> !csr
  call @print(%detours) : (!csr) -> ()
  return
}
