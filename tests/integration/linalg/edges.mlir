// Sizes, types and buffers that the generated programs do not reach.

#csr = #sparse_tensor.encoding<{ map = (i, j) -> (i : dense, j : compressed) }>
!A = tensor<?x?xi32, #csr>
!dense = tensor<?x?xi32>
!v = tensor<?xi32>

func.func private @printMemrefI32(tensor<*xi32> {bufferization.access = "read"})

func.func @print(%vector: !v) {
  %any = tensor.cast %vector : !v to tensor<*xi32>
  call @printMemrefI32(%any) : (tensor<*xi32>) -> ()
  return
}

func.func @filled(%size: index, %number: i32) -> !v {
  %empty = tensor.empty(%size) : !v
  %filled = linalg.fill ins(%number : i32) outs(%empty : !v) -> !v
  return %filled : !v
}

// A[i, j] = i + j.
func.func @matrix(%rows: index, %columns: index) -> !A {
  %dense = tensor.generate %rows, %columns {
  ^bb0(%i: index, %j: index):
    %sum = arith.addi %i, %j : index
    %number = arith.index_cast %sum : index to i32
    tensor.yield %number : i32
  } : !dense
  %A = sparse_tensor.convert %dense : !dense to !A
  return %A : !A
}

func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %c70 = arith.constant 70 : index
  %one = arith.constant 1 : i32

  // More entries than one wave combines.
  // PRINTS: 338101
  %large = call @matrix(%c70, %c70) : (index, index) -> !A
  %start = arith.constant dense<1> : tensor<i32>
  %sum = linalg.reduce {arith.addi} ins(%large : !A) outs(%start : tensor<i32>) dimensions = [0, 1]
  %any = tensor.cast %sum : tensor<i32> to tensor<*xi32>
  call @printMemrefI32(%any) : (tensor<*xi32>) -> ()

  // No columns.
  // PRINTS: 1 1 1
  %thin = call @matrix(%c3, %c0) : (index, index) -> !A
  %none = call @filled(%c0, %one) : (index, i32) -> !v
  %ones = call @filled(%c3, %one) : (index, i32) -> !v
  %same = linalg.matvec ins(%thin, %none : !A, !v) outs(%ones : !v) -> !v
  call @print(%same) : (!v) -> ()

  // y += A y, three times: the output is also an input.
  // PRINTS: 244 433 622
  %A = call @matrix(%c3, %c3) : (index, index) -> !A
  %last = scf.for %step = %c0 to %c3 step %c1 iter_args(%y = %ones) -> !v {
    %next = linalg.matvec ins(%A, %y : !A, !v) outs(%y : !v) -> !v
    %kept = bufferization.materialize_in_destination %next in %y : (!v, !v) -> !v
    scf.yield %kept : !v
  }
  call @print(%last) : (!v) -> ()

  // y += x A, into the buffer that y came from.
  // PRINTS: 4 7 10
  %buffer = memref.alloc(%c3) : memref<?xi32>
  linalg.fill ins(%one : i32) outs(%buffer : memref<?xi32>)
  %unranked = memref.cast %buffer : memref<?xi32> to memref<*xi32>
  gpu.host_register %unranked : memref<*xi32>
  %y = bufferization.to_tensor %buffer restrict writable : memref<?xi32> to !v
  %x = call @filled(%c3, %one) : (index, i32) -> !v
  %unused = linalg.vecmat ins(%x, %A : !v, !A) outs(%y : !v) -> !v
  %written = bufferization.to_tensor %buffer restrict : memref<?xi32> to !v
  call @print(%written) : (!v) -> ()

  // One step of a breadth-first search along columns, in booleans.
  // PRINTS: 0 1 1
  %frontier = arith.constant dense<[true, false, false]> : tensor<3xi1>
  %nowhere = arith.constant dense<false> : tensor<3xi1>
  %reached = linalg.generic {
    indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (j)>],
    iterator_types = ["reduction", "parallel"]
  } ins(%A, %frontier : !A, tensor<3xi1>) outs(%nowhere : tensor<3xi1>) {
  ^bb0(%weight: i32, %is_active: i1, %so_far: i1):
    %zero = arith.constant 0 : i32
    %is_edge = arith.cmpi ne, %weight, %zero : i32
    %arrives = arith.andi %is_edge, %is_active : i1
    %next = arith.ori %so_far, %arrives : i1
    linalg.yield %next : i1
  } -> tensor<3xi1>
  %numbers = arith.extui %reached : tensor<3xi1> to tensor<3xi32>
  %shown = tensor.cast %numbers : tensor<3xi32> to !v
  call @print(%shown) : (!v) -> ()
  return
}
