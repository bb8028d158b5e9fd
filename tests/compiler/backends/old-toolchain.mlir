// REQUIRES: llvm-19

// RUN: not sparsewave-opt %s --sparsewave-amdgpu-pipeline='chip=gfx950' 2>&1 | FileCheck %s --check-prefix=CHIP
// CHIP: error: {{.*}}this toolchain (LLVM 19) cannot compile for gfx950

// RUN: not sparsewave-opt %s --sparsewave-amdgpu-pipeline='chip=gfx942 abi-version=600' 2>&1 | FileCheck %s --check-prefix=ABI
// ABI: error: {{.*}}abi-version with this toolchain (LLVM 19) must be 500, not '600'
