// A 3 x 4 sparse matrix times a 4 x 2 dense one.
func.func @layer(%offsets: memref<4xi32>, %columns: memref<?xi32>, %values: memref<?xf32>,
                 %rhs: memref<4x2xf32>, %output: memref<3x2xf32>) {
  sparsewave.spmm %offsets, %columns, %values, %rhs, %output
      : memref<4xi32>, memref<?xi32>, memref<?xf32>, memref<4x2xf32>, memref<3x2xf32>
  return
}
