// The softmax of each row of a CSR matrix, in place, from row reductions and row-wise maps.
//
// PRINTS: [0.0900306,  0.244728,  0.665241,  1,  0.5,  0.5]

!indices = memref<?xi32>
!floats = memref<?xf32>

func.func @softmax(%offsets: !indices, %columns: !indices, %values: !floats, %per_row: !floats) {
  sparsewave.csr_row_reduce %offsets, %columns, %values, %per_row kind = "max"
      : !indices, !indices, !floats, !floats
  sparsewave.csr_rowwise_map %offsets, %columns, %values, %per_row, %values {
  ^bb0(%value: f32, %largest: f32):
    %shifted = arith.subf %value, %largest : f32
    %weight = math.exp %shifted : f32
    sparsewave.yield %weight : f32
  } : !indices, !indices, !floats, !floats, !floats
  sparsewave.csr_row_reduce %offsets, %columns, %values, %per_row kind = "sum"
      : !indices, !indices, !floats, !floats
  sparsewave.csr_rowwise_map %offsets, %columns, %values, %per_row, %values {
  ^bb0(%weight: f32, %total: f32):
    %share = arith.divf %weight, %total : f32
    sparsewave.yield %share : f32
  } : !indices, !indices, !floats, !floats, !floats
  return
}

// Rows of 3, 0, 1 and 2 entries.
memref.global "private" constant @offsets : memref<5xi32> = dense<[0, 3, 3, 4, 6]>
memref.global "private" constant @columns : memref<6xi32> = dense<[0, 1, 3, 2, 0, 3]>
memref.global "private" @values : memref<6xf32> = dense<[1.0, 2.0, 3.0, -7.0, 1000.0, 1000.0]>

func.func @main() {
  %offsets = memref.get_global @offsets : memref<5xi32>
  %columns = memref.get_global @columns : memref<6xi32>
  %values = memref.get_global @values : memref<6xf32>
  %rows = arith.constant 4 : index
  %per_row = memref.alloc(%rows) : !floats

  %any_offsets = memref.cast %offsets : memref<5xi32> to !indices
  %any_columns = memref.cast %columns : memref<6xi32> to !indices
  %any_values = memref.cast %values : memref<6xf32> to !floats
  %device_offsets = call @share_indices(%any_offsets) : (!indices) -> !indices
  %device_columns = call @share_indices(%any_columns) : (!indices) -> !indices
  %device_values = call @share_floats(%any_values) : (!floats) -> !floats
  %device_per_row = call @share_floats(%per_row) : (!floats) -> !floats

  call @softmax(%device_offsets, %device_columns, %device_values, %device_per_row)
      : (!indices, !indices, !floats, !floats) -> ()

  %result = memref.cast %values : memref<6xf32> to memref<*xf32>
  call @printMemrefF32(%result) : (memref<*xf32>) -> ()
  return
}

func.func private @share_indices(%host: !indices) -> !indices {
  %unranked = memref.cast %host : !indices to memref<*xi32>
  gpu.host_register %unranked : memref<*xi32>
  %device = call @mgpuMemGetDeviceMemRef1dInt32(%host) : (!indices) -> !indices
  return %device : !indices
}

func.func private @share_floats(%host: !floats) -> !floats {
  %unranked = memref.cast %host : !floats to memref<*xf32>
  gpu.host_register %unranked : memref<*xf32>
  %device = call @mgpuMemGetDeviceMemRef1dFloat(%host) : (!floats) -> !floats
  return %device : !floats
}

func.func private @mgpuMemGetDeviceMemRef1dInt32(!indices) -> !indices
func.func private @mgpuMemGetDeviceMemRef1dFloat(!floats) -> !floats
func.func private @printMemrefF32(memref<*xf32>)
