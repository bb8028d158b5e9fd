// A product writes its result in place only where no other tensor could tell.
//
// RUN: sparsewave-opt %s --sparsewave-to-amdgpu-pipeline=chip=gfx942 -o %t
// RUN: FileCheck %s --check-prefix=LAUNCHES < %t
// RUN: sparsewave-exec %t --device emulator | FileCheck %s
// LAUNCHES-COUNT-11: gpu.launch_func

#csr = #sparse_tensor.encoding<{ map = (i, j) -> (i : dense, j : compressed) }>
!matrix = tensor<2x2xf32, #csr>
!vector = tensor<2xf32>

func.func @print(%vector: !vector) {
  %buffer = bufferization.to_buffer %vector read_only : !vector to memref<2xf32>
  %c0 = arith.constant 0 : index
  %both = vector.load %buffer[%c0] : memref<2xf32>, vector<2xf32>
  vector.print %both : vector<2xf32>
  return
}

// A registered buffer that holds (1, 10).
func.func @buffer() -> memref<2xf32> {
  %buffer = memref.alloc() : memref<2xf32>
  %c0 = arith.constant 0 : index
  %numbers = arith.constant dense<[1.0, 10.0]> : vector<2xf32>
  vector.store %numbers, %buffer[%c0] : memref<2xf32>, vector<2xf32>
  %unranked = memref.cast %buffer : memref<2xf32> to memref<*xf32>
  gpu.host_register %unranked : memref<*xf32>
  return %buffer : memref<2xf32>
}

func.func @spmv(%A: !matrix, %x: !vector, %y: !vector) -> !vector {
  %zero = arith.constant 0.0 : f32
  %zeros = linalg.fill ins(%zero : f32) outs(%y : !vector) -> !vector
  %product = linalg.matvec ins(%A, %x : !matrix, !vector) outs(%zeros : !vector) -> !vector
  return %product : !vector
}

// CHECK: ( 20, 43 )
func.func @input_is_the_destination(%A: !matrix) {
  %buffer = call @buffer() : () -> memref<2xf32>
  %x = bufferization.to_tensor %buffer restrict writable : memref<2xf32> to !vector
  %zero = arith.constant 0.0 : f32
  %zeros = linalg.fill ins(%zero : f32) outs(%x : !vector) -> !vector
  %y = linalg.matvec ins(%A, %x : !matrix, !vector) outs(%zeros : !vector) -> !vector
  call @print(%y) : (!vector) -> ()
  return
}

// CHECK-NEXT: ( 20, 43 )
func.func @input_is_the_destination_in_a_call(%A: !matrix) {
  %buffer = call @buffer() : () -> memref<2xf32>
  %x = bufferization.to_tensor %buffer restrict writable : memref<2xf32> to !vector
  %y = call @spmv(%A, %x, %x) : (!matrix, !vector, !vector) -> !vector
  call @print(%y) : (!vector) -> ()
  return
}

// CHECK-NEXT: ( 20, 43 )
// CHECK-NEXT: ( 86, 232 )
// CHECK-NEXT: ( 0, 0 )
func.func @one_fill_for_all(%A: !matrix, %x: !vector) {
  %buffer = call @buffer() : () -> memref<2xf32>
  %out = bufferization.to_tensor %buffer restrict writable : memref<2xf32> to !vector
  %zero = arith.constant 0.0 : f32
  %zeros = linalg.fill ins(%zero : f32) outs(%out : !vector) -> !vector
  %y = linalg.matvec ins(%A, %x : !matrix, !vector) outs(%zeros : !vector) -> !vector
  %z = linalg.matvec ins(%A, %y : !matrix, !vector) outs(%zeros : !vector) -> !vector
  call @print(%y) : (!vector) -> ()
  call @print(%z) : (!vector) -> ()
  call @print(%zeros) : (!vector) -> ()
  return
}

// CHECK-NEXT: ( 86, 232 )
func.func @chain_through_one_empty_tensor(%A: !matrix, %x: !vector) {
  %empty = tensor.empty() : !vector
  %zero = arith.constant 0.0 : f32
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : !vector) -> !vector
  %y = linalg.matvec ins(%A, %x : !matrix, !vector) outs(%zeros : !vector) -> !vector
  %z = linalg.matvec ins(%A, %y : !matrix, !vector) outs(%zeros : !vector) -> !vector
  call @print(%z) : (!vector) -> ()
  return
}

// CHECK-NEXT: ( 20, 43 )
// CHECK-NEXT: ( 1, 10 )
func.func @destination_is_read_again(%A: !matrix, %x: !vector) {
  %buffer = call @buffer() : () -> memref<2xf32>
  %out = bufferization.to_tensor %buffer restrict writable : memref<2xf32> to !vector
  %zero = arith.constant 0.0 : f32
  %zeros = linalg.fill ins(%zero : f32) outs(%out : !vector) -> !vector
  %y = linalg.matvec ins(%A, %x : !matrix, !vector) outs(%zeros : !vector) -> !vector
  call @print(%y) : (!vector) -> ()
  call @print(%out) : (!vector) -> ()
  return
}

// CHECK-NEXT: ( 20, 43 )
// CHECK-NEXT: ( 1, 10 )
func.func @destination_is_a_constant(%A: !matrix, %x: !vector) {
  %out = arith.constant dense<[1.0, 10.0]> : !vector
  %y = call @spmv(%A, %x, %out) : (!matrix, !vector, !vector) -> !vector
  call @print(%y) : (!vector) -> ()
  call @print(%out) : (!vector) -> ()
  return
}

// CHECK-NEXT: ( 7, 10 )
// CHECK-NEXT: ( 20, 43 )
func.func @input_was_updated_before(%A: !matrix) {
  %buffer = call @buffer() : () -> memref<2xf32>
  %x = bufferization.to_tensor %buffer restrict writable : memref<2xf32> to !vector
  %c0 = arith.constant 0 : index
  %seven = arith.constant 7.0 : f32
  %updated = tensor.insert %seven into %x[%c0] : !vector
  call @print(%updated) : (!vector) -> ()
  %zeros = arith.constant dense<0.0> : !vector
  %y = linalg.matvec ins(%A, %x : !matrix, !vector) outs(%zeros : !vector) -> !vector
  call @print(%y) : (!vector) -> ()
  return
}

// CHECK-NEXT: ( 464, 1186 )
func.func @power_iteration(%A: !matrix, %x: !vector) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %zero = arith.constant 0.0 : f32
  %last = scf.for %step = %c0 to %c3 step %c1 iter_args(%now = %x) -> !vector {
    %zeros = linalg.fill ins(%zero : f32) outs(%now : !vector) -> !vector
    %y = linalg.matvec ins(%A, %now : !matrix, !vector) outs(%zeros : !vector) -> !vector
    %next = bufferization.materialize_in_destination %y in %now : (!vector, !vector) -> !vector
    scf.yield %next : !vector
  }
  call @print(%last) : (!vector) -> ()
  return
}

// CHECK-NEXT: ( ( 5, 20 ), ( 5, 43 ) )
func.func @strided_slices(%A: !matrix) {
  %table = arith.constant dense<[[5.0, 1.0], [5.0, 10.0]]> : tensor<2x2xf32>
  %copy = bufferization.alloc_tensor() copy(%table) : tensor<2x2xf32>
  %x = tensor.extract_slice %copy[0, 1] [2, 1] [1, 1] : tensor<2x2xf32> to !vector
  %zero = arith.constant 0.0 : f32
  %zeros = linalg.fill ins(%zero : f32) outs(%x : !vector) -> !vector
  %y = linalg.matvec ins(%A, %x : !matrix, !vector) outs(%zeros : !vector) -> !vector
  %both = tensor.insert_slice %y into %copy[0, 1] [2, 1] [1, 1] : !vector into tensor<2x2xf32>
  %c0 = arith.constant 0 : index
  %all = vector.transfer_read %both[%c0, %c0], %zero : tensor<2x2xf32>, vector<2x2xf32>
  vector.print %all : vector<2x2xf32>
  return
}

// CHECK-NEXT: ( 40, 86 )
func.func @result_is_used_on_the_host(%A: !matrix, %x: !vector) {
  %zeros = arith.constant dense<0.0> : !vector
  %y = linalg.matvec ins(%A, %x : !matrix, !vector) outs(%zeros : !vector) -> !vector
  %twice = arith.addf %y, %y : !vector
  call @print(%twice) : (!vector) -> ()
  return
}

func.func @main() {
  %entries = arith.constant dense<[[0.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %A = sparse_tensor.convert %entries : tensor<2x2xf32> to !matrix
  %x = arith.constant dense<[1.0, 10.0]> : !vector
  call @input_is_the_destination(%A) : (!matrix) -> ()
  call @input_is_the_destination_in_a_call(%A) : (!matrix) -> ()
  call @one_fill_for_all(%A, %x) : (!matrix, !vector) -> ()
  call @chain_through_one_empty_tensor(%A, %x) : (!matrix, !vector) -> ()
  call @destination_is_read_again(%A, %x) : (!matrix, !vector) -> ()
  call @destination_is_a_constant(%A, %x) : (!matrix, !vector) -> ()
  call @input_was_updated_before(%A) : (!matrix) -> ()
  call @power_iteration(%A, %x) : (!matrix, !vector) -> ()
  call @strided_slices(%A) : (!matrix) -> ()
  call @result_is_used_on_the_host(%A, %x) : (!matrix, !vector) -> ()
  return
}
