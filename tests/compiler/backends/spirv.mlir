// RUN: sparsewave-opt %s --sparsewave-to-spirv-pipeline='spmv-mapping=wave-per-row' \
// RUN:   | FileCheck %s --check-prefix=BINARY
// RUN: sparsewave-opt %s --sparsewave-to-spirv-pipeline='spmv-mapping=wave-per-row binary-format=none' \
// RUN:   | FileCheck %s --check-prefix=MEMORY --implicit-check-not=gpu.shuffle
// RUN: sparsewave-opt %s --sparsewave-to-spirv-pipeline='spmv-mapping=wave-per-row binary-format=none chip=spirv-subgroups' \
// RUN:   | FileCheck %s --check-prefix=SUBGROUPS --implicit-check-not=gpu.barrier
// RUN: not sparsewave-opt %s --sparsewave-spirv-pipeline='triple=spirv-unknown-vulkan' 2>&1 \
// RUN:   | FileCheck %s --check-prefix=TRIPLE

// BINARY: gpu.launch_func @spmv_kernel::@spmv_kernel
// BINARY: gpu.binary @spmv_kernel
// BINARY-SAME: api=OpenCL
// BINARY-SAME: "\03\02#\07

// MEMORY: memref.alloca() : memref<256xi32, #gpu.address_space<workgroup>>
// MEMORY-COUNT-10: gpu.barrier

// SUBGROUPS-COUNT-5: gpu.shuffle idx

// TRIPLE: triple must be spirv64-unknown-unknown or spirv32-unknown-unknown

func.func @spmv(%offsets: memref<?xi32>, %columns: memref<?xi32>, %values: memref<?xf32>,
                %x: memref<?xf32>, %y: memref<?xf32>) {
  sparsewave.spmv %offsets, %columns, %values, %x, %y
    : memref<?xi32>, memref<?xi32>, memref<?xf32>, memref<?xf32>, memref<?xf32>
  return
}
