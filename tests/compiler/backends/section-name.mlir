// The assembler refuses a symbol that has a section's name. LLVM 19 then ends its process, and
// LLVM 24 returns an empty object file.

// RUN: not sparsewave-opt %s --sparsewave-amdgpu-pipeline=chip=gfx942 2>&1 | FileCheck %s
// RUN: not sparsewave-compile %s --target amdgcn-amd-amdhsa --chip gfx942 -o %t 2>&1 | FileCheck %s

// CHECK-DAG: symbol '.text' is already defined
// CHECK-DAG: section-name.mlir:{{[0-9]+:[0-9]+}}: error: the pass '{{write-code-objects|gpu-module-to-binary}}'
module attributes {gpu.container_module} {
  gpu.module @kernels {
    gpu.func @".text"() kernel {
      gpu.return
    }
  }
}
