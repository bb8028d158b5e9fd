// A CSR tensor times a dense matrix. The dense operands are flat buffers, whose device views
// are given their shapes by memref.reinterpret_cast.
//
//   | 2  0  1 |   | 1  2 |
//   | 0  0  0 | x | 3  4 |
//   | 0 -1  0 |   | 5  6 |
//
// PRINTS: [[7,   10],
// PRINTS:  [0,   0],
// PRINTS:  [-3,   -4]]

#csr = #sparse_tensor.encoding<{ map = (i, j) -> (i : dense, j : compressed) }>
!dense = tensor<3x2xf32>

func.func @main() {
  %entries = arith.constant dense<[[2.0, 0.0, 1.0], [0.0, 0.0, 0.0], [0.0, -1.0, 0.0]]>
      : tensor<3x3xf32>
  %A = sparse_tensor.convert %entries : tensor<3x3xf32> to tensor<3x3xf32, #csr>

  %numbers = arith.constant dense<[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]> : tensor<6xf32>
  %host_b = bufferization.to_buffer %numbers read_only : tensor<6xf32> to memref<6xf32>
  %host_c = memref.alloc() : memref<6xf32>
  %stale = arith.constant -1.0 : f32
  linalg.fill ins(%stale : f32) outs(%host_c : memref<6xf32>)

  %device_b = call @matrix_on_device(%host_b) : (memref<6xf32>) -> memref<3x2xf32>
  %device_c = call @matrix_on_device(%host_c) : (memref<6xf32>) -> memref<3x2xf32>
  %B = bufferization.to_tensor %device_b restrict : memref<3x2xf32> to !dense
  %C = bufferization.to_tensor %device_c restrict writable : memref<3x2xf32> to !dense

  %zero = arith.constant 0.0 : f32
  %zeros = linalg.fill ins(%zero : f32) outs(%C : !dense) -> !dense
  %product = linalg.matmul ins(%A, %B : tensor<3x3xf32, #csr>, !dense)
                           outs(%zeros : !dense) -> !dense

  %shaped = memref.reinterpret_cast %host_c to offset: [0], sizes: [3, 2], strides: [2, 1]
      : memref<6xf32> to memref<3x2xf32>
  %unranked = memref.cast %shaped : memref<3x2xf32> to memref<*xf32>
  call @printMemrefF32(%unranked) : (memref<*xf32>) -> ()
  return
}

func.func private @matrix_on_device(%host: memref<6xf32>) -> memref<3x2xf32> {
  %unranked = memref.cast %host : memref<6xf32> to memref<*xf32>
  gpu.host_register %unranked : memref<*xf32>
  %flat = memref.cast %host : memref<6xf32> to memref<?xf32>
  %view = call @mgpuMemGetDeviceMemRef1dFloat(%flat) : (memref<?xf32>) -> memref<?xf32>
  %matrix = memref.reinterpret_cast %view to offset: [0], sizes: [3, 2], strides: [2, 1]
      : memref<?xf32> to memref<3x2xf32>
  return %matrix : memref<3x2xf32>
}

func.func private @mgpuMemGetDeviceMemRef1dFloat(memref<?xf32>) -> memref<?xf32>
func.func private @printMemrefF32(memref<*xf32>)
