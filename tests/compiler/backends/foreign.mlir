// GPU IR that has nothing to do with SparseWave, in every format.

// RUN: sparsewave-opt %s --sparsewave-amdgpu-pipeline='chip=gfx1101 binary-format=none opt-level=1 features=+cumode' | FileCheck %s --check-prefix=NONE
// NONE: gpu.module @kernels [#rocdl.target<O = 1, chip = "gfx1101", features = "+wavefrontsize32,+cumode"
// NONE: llvm.func @scale(%arg0: !llvm.ptr<1>
// NONE: func.func @main

// RUN: sparsewave-opt %s --sparsewave-amdgpu-pipeline='chip=gfx942 binary-format=llvm' | FileCheck %s --check-prefixes=LLVM,HOST
// LLVM: gpu.binary @kernels {{.*}}offload = "BC

// RUN: sparsewave-opt %s --sparsewave-amdgpu-pipeline='chip=gfx1101 binary-format=isa wavefront-size=64 abi-version=500 lower-host=false' | FileCheck %s --check-prefix=ISA --implicit-check-not=hidden_
// ISA: assembly = "{{.*}}.amdhsa_code_object_version 5{{.*}}.max_flat_workgroup_size: 1024{{.*}}.wavefront_size: 64
// ISA: func.func @main

// RUN: sparsewave-opt %s --sparsewave-amdgpu-pipeline='chip=gfx942' | FileCheck %s --check-prefixes=ELF,HOST
// RUN: sparsewave-opt %s --sparsewave-amdgpu-pipeline='chip=gfx1201 binary-format=fatbin opt-level=0' | FileCheck %s --check-prefixes=ELF,HOST
// ELF: gpu.binary @kernels {{.*}}"\7FELF

// RUN: sparsewave-opt %s --sparsewave-nvptx-pipeline='chip=sm_90' | FileCheck %s --check-prefixes=PTX,HOST
// PTX: assembly = "{{.*}}.target sm_90{{.*}}.entry scale

// HOST: llvm.func @main
// HOST: gpu.launch_func {{.*}}@kernels::@scale

module attributes {gpu.container_module} {
  gpu.module @kernels {
    memref.global "private" constant @table : memref<4xf32> = dense<[1.0, 2.0, 3.0, 4.0]>
    func.func @twice(%x: f32) -> f32 {
      %y = arith.addf %x, %x : f32
      return %y : f32
    }
    gpu.func @scale(%in: memref<?x8xf32>, %out: memref<?xf32>) workgroup(%lds: memref<64xf32, #gpu.address_space<workgroup>>) kernel {
      %c0 = arith.constant 0 : index
      %zero = arith.constant 0.0 : f32
      %tid = gpu.thread_id x
      %bid = gpu.block_id x
      %size = gpu.block_dim x
      %blocks = gpu.grid_dim y
      %row = affine.apply affine_map<(b, t)[s] -> (b * s + t floordiv 2)>(%bid, %tid)[%size]
      %v = vector.transfer_read %in[%row, %c0], %zero : memref<?x8xf32>, vector<2x4xf32>
      %flat = vector.shape_cast %v : vector<2x4xf32> to vector<8xf32>
      %e = math.exp %flat : vector<8xf32>
      %sum = vector.reduction <add>, %e : vector<8xf32> into f32
      %max = vector.reduction <maximumf>, %e : vector<8xf32> into f32
      %t = memref.get_global @table : memref<4xf32>
      %k = memref.load %t[%blocks] : memref<4xf32>
      %d = func.call @twice(%sum) : (f32) -> f32
      %p = arith.mulf %d, %k : f32
      memref.store %p, %lds[%tid] : memref<64xf32, #gpu.address_space<workgroup>>
      gpu.barrier
      %view = memref.subview %out[%bid] [64] [1] : memref<?xf32> to memref<64xf32, strided<[1], offset: ?>>
      affine.for %j = 0 to 4 {
        %l = memref.load %lds[%j] : memref<64xf32, #gpu.address_space<workgroup>>
        %m = arith.addf %l, %max : f32
        memref.store %m, %view[%j] : memref<64xf32, strided<[1], offset: ?>>
      }
      gpu.return
    }
  }
  func.func @main(%in: memref<?x8xf32>, %out: memref<?xf32>, %n: index) {
    %one = arith.constant 1 : index
    %blocks = arith.ceildivui %n, %one : index
    gpu.launch_func @kernels::@scale blocks in (%blocks, %one, %one) threads in (%n, %one, %one) args(%in : memref<?x8xf32>, %out : memref<?xf32>)
    return
  }
}
