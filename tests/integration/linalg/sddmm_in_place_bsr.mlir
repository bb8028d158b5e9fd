// Each value of a BSR matrix gains its element of a dense product. MLIR's sparsifier loses the values.
//
// PRINTS: 102 202 302 402

#fmt = #sparse_tensor.encoding<{map = (i,j)->(i floordiv 2:dense, j floordiv 2:compressed, i mod 2:dense, j mod 2:dense)}>
!S = tensor<?x?xf32, #fmt>

func.func @update(%s: !S, %l: tensor<?x?xf32>, %r: tensor<?x?xf32>) -> !S {
  %o = linalg.generic {indexing_maps = [affine_map<(i,j,k)->(i,k)>, affine_map<(i,j,k)->(k,j)>, affine_map<(i,j,k)->(i,j)>],
                       iterator_types = ["parallel","parallel","reduction"]}
      ins(%l, %r : tensor<?x?xf32>, tensor<?x?xf32>) outs(%s : !S) {
  ^bb0(%a: f32, %b: f32, %old: f32):
    %z = arith.constant 0.0 : f32
    %term = sparse_tensor.unary %old : f32 to f32
      present = { ^bb0(%p: f32): %m = arith.mulf %a, %b : f32
                  sparse_tensor.yield %m : f32 }
      absent = {}
    %new = sparse_tensor.reduce %old, %term, %z : f32 {
      ^bb0(%p: f32, %q: f32): %t = arith.addf %p, %q : f32
      sparse_tensor.yield %t : f32 }
    linalg.yield %new : f32
  } -> !S
  return %o : !S
}

func.func @main() {
  %d = arith.constant dense<[[100.0, 200.0], [300.0, 400.0]]> : tensor<2x2xf32>
  %ones = arith.constant dense<1.0> : tensor<2x2xf32>
  %s = sparse_tensor.convert %d : tensor<2x2xf32> to !S
  %c = tensor.cast %ones : tensor<2x2xf32> to tensor<?x?xf32>
  %o = call @update(%s, %c, %c) : (!S, tensor<?x?xf32>, tensor<?x?xf32>) -> !S
  %v = sparse_tensor.values %o : !S to memref<?xf32>
  %u = memref.cast %v : memref<?xf32> to memref<*xf32>
  call @printMemrefF32(%u) : (memref<*xf32>) -> ()
  return
}

func.func private @printMemrefF32(memref<*xf32>)
