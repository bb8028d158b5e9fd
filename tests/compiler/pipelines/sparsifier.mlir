// A failure of MLIR's sparsifier is reported at the operation that causes it, not at its neighbour.

// RUN: not sparsewave-opt %s --sparsewave-to-amdgpu-pipeline=chip=gfx1101 2>&1 | FileCheck %s

#csr = #sparse_tensor.encoding<{ map = (i, j) -> (i : dense, j : compressed) }>
#same = affine_map<(i, j) -> (i, j)>
!csr = tensor<4x4xf32, #csr>

func.func @softmax_of_sines(%A: !csr) -> !csr {
  %empty = tensor.empty() : !csr
  // CHECK: sparsifier.mlir:[[@LINE+1]]:12: warning: 'linalg.generic' op runs on the host
  %sines = linalg.generic {indexing_maps = [#same, #same], iterator_types = ["parallel", "parallel"]}
      ins(%A : !csr) outs(%empty : !csr) {
  ^bb0(%a: f32, %unused: f32):
    %sine = math.sin %a : f32
    linalg.yield %sine : f32
  } -> !csr
  %other = tensor.empty() : !csr
  // CHECK: sparsifier.mlir:[[@LINE+1]]:11: error: 'linalg.softmax' op cannot run on the host either
  %rows = linalg.softmax dimension(1) ins(%sines : !csr) outs(%other : !csr) -> !csr
  return %rows : !csr
}
