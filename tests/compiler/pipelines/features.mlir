// RUN: not sparsewave-opt %s --sparsewave-to-amdgpu-pipeline='chip=gfx942 spmv-mapping=wave-per-row features=-dpp' 2>&1 | FileCheck %s --check-prefix=ABORT
// ABORT: features.mlir:{{[0-9]+}}:1: error: the pass 'write-code-objects' crashed (Aborted)
// ABORT-NEXT: LLVM ERROR: Cannot select

// RUN: sparsewave-opt %s --sparsewave-to-amdgpu-pipeline='chip=gfx942 features=-xnack,+sramecc' 2>&1 | FileCheck %s
// CHECK: gpu.binary @multiply_kernel

!indices = memref<?xi32>
!floats = memref<?xf32>
func.func @multiply(%offsets: !indices, %columns: !indices, %values: !floats, %x: !floats, %y: !floats) {
  sparsewave.spmv %offsets, %columns, %values, %x, %y : !indices, !indices, !floats, !floats, !floats
  return
}
