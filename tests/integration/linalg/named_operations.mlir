// Named operations and arithmetic on whole tensors, with A = [[0, -2, 0], [-3, -4, -5]].

#csr = #sparse_tensor.encoding<{ map = (i, j) -> (i : dense, j : compressed) }>
#csc = #sparse_tensor.encoding<{ map = (i, j) -> (j : dense, i : compressed) }>
!A = tensor<2x3xf32, #csr>
!dense = tensor<2x3xf32>
!rows = tensor<2xf32>

func.func private @printMemrefF32(tensor<*xf32> {bufferization.access = "read"})

func.func @print(%rows: !rows) {
  %any = tensor.cast %rows : !rows to tensor<*xf32>
  call @printMemrefF32(%any) : (tensor<*xf32>) -> ()
  return
}

func.func @print_matrix(%matrix: !dense) {
  %any = tensor.cast %matrix : !dense to tensor<*xf32>
  call @printMemrefF32(%any) : (tensor<*xf32>) -> ()
  return
}

func.func @print_values(%values: memref<?xf32>) {
  %tensor = bufferization.to_tensor %values restrict : memref<?xf32> to tensor<?xf32>
  %any = tensor.cast %tensor : tensor<?xf32> to tensor<*xf32>
  call @printMemrefF32(%any) : (tensor<*xf32>) -> ()
  return
}

func.func @main() {
  %entries = arith.constant dense<[[0.0, -2.0, 0.0], [-3.0, -4.0, -5.0]]> : !dense
  %A = sparse_tensor.convert %entries : !dense to !A
  %low = arith.constant dense<-100.0> : !rows
  %one = arith.constant dense<1.0> : !rows
  %zeros = arith.constant dense<0.0> : !rows

  // An absent entry is a zero to arithmetic.
  // PRINTS: 0 -3
  %top = linalg.reduce {arith.maximumf} ins(%A : !A) outs(%low : !rows) dimensions = [1]
  call @print(%top) : (!rows) -> ()

  // PRINTS: 0 -60
  %product = linalg.reduce {arith.mulf} ins(%A : !A) outs(%one : !rows) dimensions = [1]
  call @print(%product) : (!rows) -> ()

  // PRINTS: 5 0
  %x = arith.constant dense<[1.0, -1.0, 1.0]> : tensor<3xf32>
  %bias = arith.constant dense<[3.0, 1.0]> : !rows
  %y = linalg.matvec ins(%A, %x : !A, tensor<3xf32>) outs(%zeros : !rows) -> !rows
  %biased = arith.addf %y, %bias : !rows
  %empty = tensor.empty() : !rows
  %relu = linalg.max ins(%biased, %zeros : !rows, !rows) outs(%empty : !rows) -> !rows
  call @print(%relu) : (!rows) -> ()

  // PRINTS: 0 -4 0 -6 -8 -10
  %matrix = tensor.empty() : !dense
  %twice = linalg.add ins(%A, %entries : !A, !dense) outs(%matrix : !dense) -> !dense
  call @print_matrix(%twice) : (!dense) -> ()

  // PRINTS: 0 2 0 3 4 5
  %negated = linalg.map {arith.negf} ins(%A : !A) outs(%matrix : !dense)
  call @print_matrix(%negated) : (!dense) -> ()

  // PRINTS: 4 9 16 25
  %squares = arith.mulf %A, %A : !A
  %squared = sparse_tensor.values %squares : !A to memref<?xf32>
  call @print_values(%squared) : (memref<?xf32>) -> ()

  // PRINTS: -2 -3 -4 -5
  %columns = tensor.empty() : tensor<3x2xf32, #csc>
  %transposed = linalg.transpose ins(%A : !A) outs(%columns : tensor<3x2xf32, #csc>)
      permutation = [1, 0]
  %same = sparse_tensor.values %transposed : tensor<3x2xf32, #csc> to memref<?xf32>
  call @print_values(%same) : (memref<?xf32>) -> ()

  // The matrix is converted to the output's type.
  // PRINTS: 2 -4
  %bytes = tensor.empty() : tensor<2x3xi8, #csr>
  %narrow = linalg.copy ins(%A : !A) outs(%bytes : tensor<2x3xi8, #csr>) -> tensor<2x3xi8, #csr>
  %z = linalg.matvec ins(%narrow, %x : tensor<2x3xi8, #csr>, tensor<3xf32>)
                     outs(%zeros : !rows) -> !rows
  call @print(%z) : (!rows) -> ()
  return
}
