// Foreign GPU IR: allocation, copies, streams and events, overlapping registrations, and two
// kernels of one name.
//
// RUN: sparsewave-opt %s --pass-pipeline='builtin.module(sparsewave-amdgpu-pipeline{chip=gfx942})' \
// RUN:   | sparsewave-exec --device emulator | FileCheck %s

module attributes {gpu.container_module} {
  gpu.module @scaling {
    gpu.func @kernel(%small: i8, %data: memref<4xf32>, %factor: f32) kernel {
      %at = gpu.thread_id y
      %old = memref.load %data[%at] : memref<4xf32>
      %scaled = arith.mulf %old, %factor : f32
      %addend = arith.sitofp %small : i8 to f32
      %new = arith.addf %scaled, %addend : f32
      memref.store %new, %data[%at] : memref<4xf32>
      gpu.return
    }
  }

  gpu.module @numbering {
    gpu.func @kernel(%data: memref<2xf32, strided<[2], offset: ?>>) kernel {
      %at = gpu.block_id z
      %narrow = arith.index_cast %at : index to i32
      %number = arith.sitofp %narrow : i32 to f32
      memref.store %number, %data[%at] : memref<2xf32, strided<[2], offset: ?>>
      gpu.return
    }
  }

  func.func private @printMemrefF32(memref<*xf32>)

  func.func @main() {
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %c4 = arith.constant 4 : index
    %three = arith.constant 3.0 : f32
    %minus_two = arith.constant -2 : i8
    %host = memref.alloc() : memref<4xf32>
    %printable = memref.cast %host : memref<4xf32> to memref<*xf32>

    // CHECK: [7,  7,  7,  7]
    %start = gpu.wait async
    %first, %has_first = gpu.alloc async [%start] () : memref<4xf32>
    %second, %has_second = gpu.alloc async [%has_first] () : memref<4xf32>
    %filled = gpu.memset async [%has_second] %first, %three : memref<4xf32>, f32
    %scaled = gpu.launch_func async [%filled] @scaling::@kernel
        blocks in (%c1, %c1, %c1) threads in (%c1, %c4, %c1)
        args(%minus_two : i8, %first : memref<4xf32>, %three : f32)
    %other_stream = gpu.wait async [%scaled]
    %copied = gpu.memcpy async [%other_stream] %second, %first : memref<4xf32>, memref<4xf32>
    %fetched = gpu.memcpy async [%copied] %host, %second : memref<4xf32>, memref<4xf32>
    %freed = gpu.dealloc async [%fetched] %first : memref<4xf32>
    gpu.wait [%freed]
    call @printMemrefF32(%printable) : (memref<*xf32>) -> ()

    // CHECK: [19,  -2,  19,  1]
    %odd = memref.subview %host[%c1] [2] [2] : memref<4xf32> to memref<2xf32, strided<[2], offset: ?>>
    %any_odd = memref.cast %odd : memref<2xf32, strided<[2], offset: ?>> to memref<*xf32>
    gpu.host_register %any_odd : memref<*xf32>
    gpu.launch_func @numbering::@kernel blocks in (%c1, %c1, %c2) threads in (%c1, %c1, %c1)
        args(%odd : memref<2xf32, strided<[2], offset: ?>>)
    gpu.host_register %printable : memref<*xf32>
    gpu.launch_func @scaling::@kernel blocks in (%c1, %c1, %c1) threads in (%c1, %c4, %c1)
        args(%minus_two : i8, %host : memref<4xf32>, %three : f32)
    call @printMemrefF32(%printable) : (memref<*xf32>) -> ()

    // CHECK: [7,  7,  7,  7]
    %shared = gpu.alloc host_shared () : memref<4xf32>
    linalg.fill ins(%three : f32) outs(%shared : memref<4xf32>)
    gpu.launch_func @scaling::@kernel blocks in (%c1, %c1, %c1) threads in (%c1, %c4, %c1)
        args(%minus_two : i8, %shared : memref<4xf32>, %three : f32)
    %any_shared = memref.cast %shared : memref<4xf32> to memref<*xf32>
    call @printMemrefF32(%any_shared) : (memref<*xf32>) -> ()
    return
  }
}
