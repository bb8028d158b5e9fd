// A CSR tensor, assembled from constants, times a vector. The kernel gets device views of
// registered buffers, and its result shows in the host's buffer with no copy.
//
//   | 1  0    2  0 |   | 1 |
//   | 0  0    0  0 |   | 2 |
//   | 0  0.5  0  0 | x | 3 |
//   | 3  0    4  5 |   | 4 |
//
// PRINTS: [7,  0,  1,  35]

#csr = #sparse_tensor.encoding<{
  map = (i, j) -> (i : dense, j : compressed), posWidth = 32, crdWidth = 32
}>

func.func @spmv(%A: tensor<4x4xf32, #csr>, %x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {
  %zero = arith.constant 0.0 : f32
  %zeros = linalg.fill ins(%zero : f32) outs(%y : tensor<?xf32>) -> tensor<?xf32>
  %product = linalg.matvec ins(%A, %x : tensor<4x4xf32, #csr>, tensor<?xf32>)
                           outs(%zeros : tensor<?xf32>) -> tensor<?xf32>
  return %product : tensor<?xf32>
}

func.func @main() {
  %offsets = arith.constant dense<[0, 2, 2, 3, 6]> : tensor<5xi32>
  %columns = arith.constant dense<[0, 2, 1, 0, 2, 3]> : tensor<6xi32>
  %values = arith.constant dense<[1.0, 2.0, 0.5, 3.0, 4.0, 5.0]> : tensor<6xf32>
  %x = arith.constant dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>

  %any_offsets = tensor.cast %offsets : tensor<5xi32> to tensor<?xi32>
  %any_columns = tensor.cast %columns : tensor<6xi32> to tensor<?xi32>
  %any_values = tensor.cast %values : tensor<6xf32> to tensor<?xf32>
  %any_x = tensor.cast %x : tensor<4xf32> to tensor<?xf32>
  %device_offsets = call @indices_on_device(%any_offsets) : (tensor<?xi32>) -> tensor<?xi32>
  %device_columns = call @indices_on_device(%any_columns) : (tensor<?xi32>) -> tensor<?xi32>
  %device_values = call @floats_on_device(%any_values) : (tensor<?xf32>) -> tensor<?xf32>
  %device_x = call @floats_on_device(%any_x) : (tensor<?xf32>) -> tensor<?xf32>
  %A = sparse_tensor.assemble (%device_offsets, %device_columns), %device_values
      : (tensor<?xi32>, tensor<?xi32>), tensor<?xf32> to tensor<4x4xf32, #csr>

  %rows = arith.constant 4 : index
  %y = memref.alloc(%rows) : memref<?xf32>
  %unranked_y = memref.cast %y : memref<?xf32> to memref<*xf32>
  gpu.host_register %unranked_y : memref<*xf32>
  %view = call @mgpuMemGetDeviceMemRef1dFloat(%y) : (memref<?xf32>) -> memref<?xf32>
  %device_y = bufferization.to_tensor %view restrict writable : memref<?xf32> to tensor<?xf32>

  %product = call @spmv(%A, %device_x, %device_y)
      : (tensor<4x4xf32, #csr>, tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
  call @printMemrefF32(%unranked_y) : (memref<*xf32>) -> ()
  return
}

func.func private @indices_on_device(%tensor: tensor<?xi32>) -> tensor<?xi32> {
  %host = bufferization.to_buffer %tensor read_only : tensor<?xi32> to memref<?xi32>
  %unranked = memref.cast %host : memref<?xi32> to memref<*xi32>
  gpu.host_register %unranked : memref<*xi32>
  %view = call @mgpuMemGetDeviceMemRef1dInt32(%host) : (memref<?xi32>) -> memref<?xi32>
  %device = bufferization.to_tensor %view restrict : memref<?xi32> to tensor<?xi32>
  return %device : tensor<?xi32>
}

func.func private @floats_on_device(%tensor: tensor<?xf32>) -> tensor<?xf32> {
  %host = bufferization.to_buffer %tensor read_only : tensor<?xf32> to memref<?xf32>
  %unranked = memref.cast %host : memref<?xf32> to memref<*xf32>
  gpu.host_register %unranked : memref<*xf32>
  %view = call @mgpuMemGetDeviceMemRef1dFloat(%host) : (memref<?xf32>) -> memref<?xf32>
  %device = bufferization.to_tensor %view restrict : memref<?xf32> to tensor<?xf32>
  return %device : tensor<?xf32>
}

func.func private @mgpuMemGetDeviceMemRef1dInt32(memref<?xi32>) -> memref<?xi32>
func.func private @mgpuMemGetDeviceMemRef1dFloat(memref<?xf32>) -> memref<?xf32>
func.func private @printMemrefF32(memref<*xf32>)
