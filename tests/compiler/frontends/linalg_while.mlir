// A kernel would update a copy, which a while loop cannot carry, so the host updates the matrix.
//
// RUN: sparsewave-opt %s --lower-sparsewave-tensors --verify-diagnostics

#csr = #sparse_tensor.encoding<{ map = (i, j) -> (i : dense, j : compressed) }>
#each = affine_map<(i, j) -> (i, j)>
!a = tensor<3x3xf64, #csr>

func.func private @goes_on() -> i1

func.func @double(%first: !a) -> !a {
  %last = scf.while (%a = %first) : (!a) -> !a {
    %goes_on = func.call @goes_on() : () -> i1
    scf.condition(%goes_on) %a : !a
  } do {
  ^bb0(%b: !a):
    // expected-warning @+1 {{runs on the host, because it updates a matrix that 'scf.while' carries}}
    %twice = linalg.generic {indexing_maps = [#each], iterator_types = ["parallel", "parallel"]}
        outs(%b : !a) {
    ^bb0(%old: f64):
      %new = arith.addf %old, %old : f64
      linalg.yield %new : f64
    } -> !a
    scf.yield %twice : !a
  }
  return %last : !a
}
