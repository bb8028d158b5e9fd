// What no conversion takes is sparsified into host loops, beside the products that are kernels.
//
// RUN: sparsewave-opt %s --sparsewave-to-amdgpu-pipeline="chip=gfx1101 spmv-mapping=thread-per-row" -o %t
// RUN: FileCheck %s --check-prefix=LAUNCHES < %t
// RUN: sparsewave-exec %t --device emulator | FileCheck %s
// LAUNCHES-COUNT-2: gpu.launch_func
// LAUNCHES-NOT: gpu.launch_func

#csr = #sparse_tensor.encoding<{ map = (i, j) -> (i : dense, j : compressed) }>
#rows = #sparse_tensor.encoding<{ map = (i, j) -> (i : compressed, j : dense) }>
!vector = tensor<2xf32>
!dense = tensor<2x2xf32>

func.func private @printMemrefF32(tensor<*xf32>)

func.func @print(%vector: !vector) {
  %unranked = tensor.cast %vector : !vector to tensor<*xf32>
  call @printMemrefF32(%unranked) : (tensor<*xf32>) -> ()
  return
}

func.func @main() {
  %entries = arith.constant dense<[[0.0, 2.0], [3.0, 4.0]]> : !dense
  %x = arith.constant dense<[1.0, 10.0]> : !vector
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : !vector
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : !vector) -> !vector

  // CHECK: [20,  43]
  %csr = sparse_tensor.convert %entries : !dense to tensor<2x2xf32, #csr>
  %y = linalg.matvec ins(%csr, %x : tensor<2x2xf32, #csr>, !vector) outs(%zeros : !vector) -> !vector
  call @print(%y) : (!vector) -> ()

  // CHECK: [40,  86]
  %sum = linalg.matvec ins(%csr, %x : tensor<2x2xf32, #csr>, !vector) outs(%y : !vector) -> !vector
  call @print(%sum) : (!vector) -> ()

  // CHECK: [20,  43]
  %rows = sparse_tensor.convert %entries : !dense to tensor<2x2xf32, #rows>
  %by_rows = linalg.matvec ins(%rows, %x : tensor<2x2xf32, #rows>, !vector)
                           outs(%zeros : !vector) -> !vector
  call @print(%by_rows) : (!vector) -> ()

  // By itself, the sparsifier would start from the identity and print [2,  7].
  // CHECK: [3,  17]
  %added = linalg.generic {
    indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>],
    iterator_types = ["parallel", "reduction"]
  } ins(%rows : tensor<2x2xf32, #rows>) outs(%x : !vector) {
  ^bb0(%entry: f32, %old: f32):
    %new = sparse_tensor.reduce %old, %entry, %zero : f32 {
    ^bb0(%p: f32, %q: f32):
      %both = arith.addf %p, %q : f32
      sparse_tensor.yield %both : f32
    }
    linalg.yield %new : f32
  } -> !vector
  call @print(%added) : (!vector) -> ()

  // CHECK: [0.761594,  1]
  %squashed = math.tanh %x : !vector
  call @print(%squashed) : (!vector) -> ()

  // CHECK: [20,  43]
  %of_dense = linalg.matvec ins(%entries, %x : !dense, !vector) outs(%zeros : !vector) -> !vector
  call @print(%of_dense) : (!vector) -> ()

  // CHECK: nse = 3
  sparse_tensor.print %csr : tensor<2x2xf32, #csr>
  bufferization.dealloc_tensor %csr : tensor<2x2xf32, #csr>
  return
}
