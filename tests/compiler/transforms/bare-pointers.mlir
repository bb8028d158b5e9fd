// RUN: sparsewave-opt %s --split-input-file --verify-diagnostics --prepare-gpu-bare-ptr-abi | FileCheck %s

// CHECK: gpu.func @copy(%[[FROM:.*]]: memref<0xf32>, %[[TO:.*]]: memref<4xf32>) workgroup(
// CHECK: %[[VIEW:.*]] = memref.reinterpret_cast %[[FROM]] {{.*}} to memref<?x4xf32>
// CHECK: memref.load %[[VIEW]]
// CHECK: %[[BARE:.*]] = memref.reinterpret_cast %arg0 {{.*}} to memref<0xf32>
// CHECK: args(%[[BARE]] : memref<0xf32>, %arg1 : memref<4xf32>)
module attributes {gpu.container_module} {
  gpu.module @kernels {
    gpu.func @copy(%from: memref<?x4xf32>, %to: memref<4xf32>) workgroup(%local: memref<4xf32, 3>) kernel {
      %i = gpu.thread_id x
      %value = memref.load %from[%i, %i] : memref<?x4xf32>
      memref.store %value, %local[%i] : memref<4xf32, 3>
      memref.store %value, %to[%i] : memref<4xf32>
      gpu.return
    }
  }
  func.func @main(%from: memref<?x4xf32>, %to: memref<4xf32>, %n: index) {
    gpu.launch_func @kernels::@copy blocks in (%n, %n, %n) threads in (%n, %n, %n) args(%from : memref<?x4xf32>, %to : memref<4xf32>)
    return
  }
}

// -----

module attributes {gpu.container_module} {
  gpu.module @kernels {
    gpu.func @measure(%data: memref<?xindex>) kernel {
      %zero = arith.constant 0 : index
      // expected-error @+1 {{argument 0 (memref<?xindex>) as a bare pointer: the kernel needs its sizes or strides for 'memref.dim'}}
      %size = memref.dim %data, %zero : memref<?xindex>
      memref.store %size, %data[%zero] : memref<?xindex>
      gpu.return
    }
  }
  func.func @main(%data: memref<?xindex>, %n: index) {
    gpu.launch_func @kernels::@measure blocks in (%n, %n, %n) threads in (%n, %n, %n) args(%data : memref<?xindex>)
    return
  }
}

// -----

module attributes {gpu.container_module} {
  gpu.module @kernels {
    gpu.func @diagonal(%data: memref<?x?xindex>) kernel {
      %i = gpu.thread_id x
      memref.store %i, %data[%i, %i] : memref<?x?xindex>
      gpu.return
    }
  }
  func.func @main(%data: memref<?x?xindex>, %n: index) {
    // expected-error @+1 {{the kernel needs its dynamic offset or strides}}
    gpu.launch_func @kernels::@diagonal blocks in (%n, %n, %n) threads in (%n, %n, %n) args(%data : memref<?x?xindex>)
    return
  }
}
