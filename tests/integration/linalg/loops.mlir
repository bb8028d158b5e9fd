// One loop carries v = A v, w = w - A w and B = B + B, from a matrix that it must not change.
// The last line is that matrix, cast to f64 as a whole.
//
// PRINTS: 59 0 51
// PRINTS: -28 2 0
// PRINTS: 8 0 16 0 0 0 24 8 0
// PRINTS: 1 0 2 0 0 0 3 1 0

#csr = #sparse_tensor.encoding<{ map = (i, j) -> (i : dense, j : compressed) }>
#each = affine_map<(i, j) -> (i, j)>
!narrow = tensor<3x3xf32, #csr>
!a = tensor<3x3xf64, #csr>
!v = tensor<3xf64>

func.func private @printMemrefF64(tensor<*xf64> {bufferization.access = "read"})

func.func @print(%a: !a) {
  %dense = sparse_tensor.convert %a : !a to tensor<3x3xf64>
  %any = tensor.cast %dense : tensor<3x3xf64> to tensor<*xf64>
  call @printMemrefF64(%any) : (tensor<*xf64>) -> ()
  return
}

func.func @main() {
  %dense = arith.constant dense<[[1.0, 0.0, 2.0], [0.0, 0.0, 0.0], [3.0, 1.0, 0.0]]> : tensor<3x3xf32>
  %narrow = sparse_tensor.convert %dense : tensor<3x3xf32> to !narrow
  %a = arith.extf %narrow : !narrow to !a
  %x = arith.constant dense<[1.0, 2.0, 3.0]> : !v
  %zeros = arith.constant dense<0.0> : !v
  %0 = arith.constant 0 : index
  %1 = arith.constant 1 : index
  %3 = arith.constant 3 : index
  %last:3 = scf.for %trip = %0 to %3 step %1 iter_args(%v = %x, %w = %x, %b = %a) -> (!v, !v, !a) {
    %av = linalg.matvec ins(%a, %v : !a, !v) outs(%zeros : !v) -> !v
    %aw = linalg.matvec ins(%a, %w : !a, !v) outs(%zeros : !v) -> !v
    %less = linalg.sub ins(%w, %aw : !v, !v) outs(%w : !v) -> !v
    %twice = linalg.generic {indexing_maps = [#each], iterator_types = ["parallel", "parallel"]}
        outs(%b : !a) {
    ^bb0(%old: f64):
      %new = arith.addf %old, %old : f64
      linalg.yield %new : f64
    } -> !a
    scf.yield %av, %less, %twice : !v, !v, !a
  }
  %power = tensor.cast %last#0 : !v to tensor<*xf64>
  call @printMemrefF64(%power) : (tensor<*xf64>) -> ()
  %relaxed = tensor.cast %last#1 : !v to tensor<*xf64>
  call @printMemrefF64(%relaxed) : (tensor<*xf64>) -> ()
  call @print(%last#2) : (!a) -> ()
  call @print(%a) : (!a) -> ()
  return
}
