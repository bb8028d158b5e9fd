// RUN: sparsewave-opt %s --convert-linalg-to-sparsewave --verify-diagnostics --split-input-file
// RUN: not sparsewave-opt %s --sparsewave-to-amdgpu-pipeline='chip=gfx1101 host-fallback=error' \
// RUN:   --split-input-file 2>&1 | FileCheck %s

#csr = #sparse_tensor.encoding<{ map = (i, j) -> (i : dense, j : compressed) }>
#csc = #sparse_tensor.encoding<{ map = (i, j) -> (j : dense, i : compressed) }>
#dcsr = #sparse_tensor.encoding<{ map = (i, j) -> (i : compressed, j : compressed) }>
#list = #sparse_tensor.encoding<{ map = (i) -> (i : compressed) }>
!csr = tensor<4x4xf32, #csr>
!v = tensor<4xf32>

func.func @reasons(%A: !csr, %B: !csr, %x: tensor<4xf32, #list>, %y: !v, %dense: tensor<4x4xf32>) {
  %empty = tensor.empty() : !csr
  %other = tensor.empty() : tensor<4x4xf32, #dcsr>
  // CHECK: :[[@LINE+2]]:8: error: 'linalg.matmul' op cannot become a kernel, because it has several {{.*}}; host-fallback=error
  // expected-warning @+1 {{'linalg.matmul' op runs on the host, because it has several sparse operands}}
  %0 = linalg.matmul ins(%A, %B : !csr, !csr) outs(%dense : tensor<4x4xf32>) -> tensor<4x4xf32>
  // CHECK: :[[@LINE+2]]:8: error:
  // expected-warning @+1 {{because a sparse operand is not a matrix in CSR, CSC, DCSR, COO or BSR}}
  %1 = linalg.matvec ins(%A, %x : !csr, tensor<4xf32, #list>) outs(%y : !v) -> !v
  // expected-warning @+1 {{because its body may not be zero where the matrix has no entry}}
  %2 = linalg.add ins(%A, %dense : !csr, tensor<4x4xf32>) outs(%empty : !csr) -> !csr
  // expected-warning @+1 {{because its body may not be zero where the matrix has no entry}}
  %3 = linalg.div ins(%A, %dense : !csr, tensor<4x4xf32>) outs(%empty : !csr) -> !csr
  // expected-warning @+1 {{because kernels cannot run the 'math.sin' in its body}}
  %4 = linalg.map {math.sin} ins(%A : !csr) outs(%empty : !csr)
  // expected-warning @+1 {{because its sparse output has another format than its sparse input}}
  %5 = linalg.copy ins(%A : !csr) outs(%other : tensor<4x4xf32, #dcsr>) -> tensor<4x4xf32, #dcsr>
  // expected-warning @+1 {{because its sparse output does not have the pattern of its sparse input}}
  %6 = linalg.transpose ins(%A : !csr) outs(%empty : !csr) permutation = [1, 0]
  // expected-warning @+1 {{because it is not a structured linalg operation}}
  %7 = tensor.collapse_shape %A [[0, 1]] : !csr into tensor<16xf32, #list>
  %columns = tensor.empty() : tensor<4x4xf32, #csc>
  // expected-warning @+1 {{is not a product of two whose levels, like the output's, all start with rows or all with columns}}
  %8 = linalg.matmul ins(%A, %B : !csr, !csr) outs(%columns : tensor<4x4xf32, #csc>) -> tensor<4x4xf32, #csc>
  return
}

// -----

#csr = #sparse_tensor.encoding<{ map = (i, j) -> (i : dense, j : compressed) }>
!csr = tensor<4x4xf32, #csr>
!m = tensor<4x4xf32>

func.func @wrong_on_the_host(%S: !csr, %L: !m) -> !csr {
  // expected-error @+1 {{'math.sin' in its body; on the host MLIR's sparsifier would lose the output's values}}
  %0 = linalg.generic {
    indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (i, j)>],
    iterator_types = ["parallel", "parallel", "reduction"]
  } ins(%L : !m) outs(%S : !csr) {
  ^bb0(%l: f32, %old: f32):
    %zero = arith.constant 0.0 : f32
    %term = math.sin %l : f32
    %new = sparse_tensor.reduce %old, %term, %zero : f32 {
    ^bb0(%p: f32, %q: f32):
      %sum = arith.addf %p, %q : f32
      sparse_tensor.yield %sum : f32
    }
    linalg.yield %new : f32
  } -> !csr
  return %0 : !csr
}
