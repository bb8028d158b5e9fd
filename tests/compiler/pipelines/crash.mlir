// Upstream's sparsifier crashes on exp(a[i, j] - top[i]), the middle step of a row softmax.

// RUN: not sparsewave-opt %s --sparsewave-to-amdgpu-pipeline=chip=gfx1101 2>&1 | FileCheck %s
// RUN: not sparsewave-compile %s --target amdgcn-amd-amdhsa --chip gfx1101 -o %t 2>&1 | FileCheck %s

#csr = #sparse_tensor.encoding<{ map = (i, j) -> (i : dense, j : compressed) }>
#entry = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
!S = tensor<2x3xf32, #csr>
func.func @shifted_exp(%a: !S, %top: tensor<2xf32>) -> !S {
  %e = tensor.empty() : !S
  // CHECK: crash.mlir:[[@LINE+2]]:8: {{.*}}'linalg.generic' op runs on the host, because its body
  // CHECK: crash.mlir:[[@LINE+1]]:8: error: the pass 'sparsification-and-bufferization' crashed
  %w = linalg.generic {indexing_maps = [#entry, #row, #entry], iterator_types = ["parallel", "parallel"]}
      ins(%a, %top : !S, tensor<2xf32>) outs(%e : !S) {
  ^bb0(%v: f32, %m: f32, %unused: f32):
    %d = arith.subf %v, %m : f32
    %r = math.exp %d : f32
    linalg.yield %r : f32
  } -> !S
  return %w : !S
}
