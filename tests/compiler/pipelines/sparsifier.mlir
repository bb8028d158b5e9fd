// A failure of MLIR's sparsifier is reported at the operation that causes it, not at its neighbour.

// RUN: not sparsewave-opt %s --sparsewave-to-amdgpu-pipeline=chip=gfx1101 2>&1 | FileCheck %s

#csr = #sparse_tensor.encoding<{ map = (i, j) -> (i : dense, j : compressed) }>
!csr = tensor<4x4xf32, #csr>

func.func @softmax_of_square(%A: !csr) -> !csr {
  %empty = tensor.empty() : !csr
  // CHECK: sparsifier.mlir:[[@LINE+1]]:13: warning: 'linalg.matmul' op runs on the host
  %square = linalg.matmul ins(%A, %A : !csr, !csr) outs(%empty : !csr) -> !csr
  %other = tensor.empty() : !csr
  // CHECK: sparsifier.mlir:[[@LINE+1]]:11: error: 'linalg.softmax' op cannot run on the host either
  %rows = linalg.softmax dimension(1) ins(%square : !csr) outs(%other : !csr) -> !csr
  return %rows : !csr
}
