// RUN: sparsewave-opt %s --split-input-file --verify-diagnostics --allow-unregistered-dialect --sparsewave-amdgpu-pipeline='chip=gfx1101 kernel-bare-ptr-calling-convention'

module attributes {gpu.container_module} {
  gpu.module @kernels {
    gpu.func @read(%data: memref<4xf32>) kernel {
      gpu.return
    }
  }
  func.func @main(%local: memref<4xf32, #gpu.address_space<workgroup>>) {
    %one = arith.constant 1 : index
    %flat = memref.memory_space_cast %local : memref<4xf32, #gpu.address_space<workgroup>> to memref<4xf32>
    // expected-error @+1 {{passes workgroup memory through a flat pointer as argument 0 of kernel 'read'}}
    gpu.launch_func @kernels::@read blocks in (%one, %one, %one) threads in (%one, %one, %one) args(%flat : memref<4xf32>)
    return
  }
}

// -----

// The pointer comes through a call, a branch and an offset.
module attributes {gpu.container_module} {
  gpu.module @kernels {
    gpu.func @read(%data: !llvm.ptr) kernel {
      gpu.return
    }
  }
  func.func @launch(%given: !llvm.ptr) {
    %one = arith.constant 1 : index
    cf.br ^next(%given : !llvm.ptr)
  ^next(%pointer: !llvm.ptr):
    %second = llvm.getelementptr %pointer[1] : (!llvm.ptr) -> !llvm.ptr, f32
    // expected-error @+1 {{passes private memory through a flat pointer}}
    gpu.launch_func @kernels::@read blocks in (%one, %one, %one) threads in (%one, %one, %one) args(%second : !llvm.ptr)
    return
  }
  func.func @main(%private: !llvm.ptr<5>) {
    %flat = llvm.addrspacecast %private : !llvm.ptr<5> to !llvm.ptr
    func.call @launch(%flat) : (!llvm.ptr) -> ()
    return
  }
}

// -----

// Global memory may take the same road.
module attributes {gpu.container_module} {
  gpu.module @kernels {
    gpu.func @read(%data: !llvm.ptr) kernel {
      gpu.return
    }
  }
  func.func @main(%global: !llvm.ptr<1>) {
    %one = arith.constant 1 : index
    %flat = llvm.addrspacecast %global : !llvm.ptr<1> to !llvm.ptr
    gpu.launch_func @kernels::@read blocks in (%one, %one, %one) threads in (%one, %one, %one) args(%flat : !llvm.ptr)
    return
  }
}

// -----

gpu.module @kernels {
  gpu.func @unknown() kernel {
    // expected-error @+1 {{'other.work' op cannot be lowered to LLVM and ROCDL}}
    "other.work"() : () -> ()
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @cast(%bits: i32, %out: memref<f32>) kernel {
    // expected-error @+1 {{'builtin.unrealized_conversion_cast' op cannot be lowered}}
    %value = builtin.unrealized_conversion_cast %bits : i32 to f32
    memref.store %value, %out[] : memref<f32>
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @sine(%x: f32, %out: memref<f32>) kernel {
    // expected-error @+1 {{'math.sin' op needs a device library; kernels may use math.absf}}
    %y = math.sin %x : f32
    memref.store %y, %out[] : memref<f32>
    gpu.return
  }
}

// -----

gpu.module @kernels {
  func.func private @elsewhere()
  gpu.func @caller() kernel {
    // expected-error @+1 {{needs the undefined symbol 'elsewhere'}}
    func.call @elsewhere() : () -> ()
    gpu.return
  }
}

// -----

gpu.module @kernels {
  // expected-error @+1 {{needs 65540 bytes of workgroup memory, but gfx1101 has 65536}}
  gpu.func @greedy() workgroup(%local: memref<16385xf32, #gpu.address_space<workgroup>>) kernel {
    gpu.return
  }
}

// -----

gpu.module @kernels {
  // expected-error @+1 {{cannot take argument 0 (memref<?xf32>) as a bare pointer}}
  gpu.func @dynamic(%data: memref<?xf32>) kernel {
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @shift(%x: f32, %out: memref<f32>) kernel {
    // expected-error @+1 {{'amdgpu.dpp' op gfx1101 has no row_bcast_15}}
    %y = amdgpu.dpp %x %x row_bcast_15 : f32
    memref.store %y, %out[] : memref<f32>
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @talk() kernel {
    // expected-error @+1 {{'gpu.printf' op needs a device library}}
    gpu.printf "hello"
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @insist(%holds: i1) kernel {
    // expected-error @+1 {{'cf.assert' op needs a device library}}
    cf.assert %holds, "it does not"
    gpu.return
  }
}

// -----

func.func @main(%n: index) {
  // expected-error @+1 {{'gpu.launch' op must be outlined first}}
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n)
             threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    gpu.terminator
  }
  return
}
