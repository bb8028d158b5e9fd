// f16 and bf16 are summed in f32 and rounded once, even under a mapping that adds atomically.
// RUN: sparsewave-opt %s --convert-sparsewave-to-gpu='mapping=thread-per-position' \
// RUN:   | FileCheck %s --implicit-check-not=atomic_rmw --implicit-check-not=truncf

!indices = memref<?xi32>
!halves = memref<?xf16>

// CHECK-LABEL: @csr
// CHECK: math.fma {{.*}} : f32
// CHECK: arith.truncf
func.func @csr(%offsets: !indices, %columns: !indices, %values: !halves, %x: !halves, %y: !halves) {
  sparsewave.spmv %offsets, %columns, %values, %x, %y
    : !indices, !indices, !halves, !halves, !halves
  return
}

// CHECK-LABEL: @coo
// CHECK: gpu.barrier
// CHECK: memref.atomic_rmw addf {{.*}}xf32, #gpu.address_space<workgroup>>
// CHECK: gpu.barrier
// CHECK: arith.truncf
func.func @coo(%rows: !indices, %columns: !indices, %values: !halves, %x: !halves, %y: !halves) {
  sparsewave.coo_spmv %rows, %columns, %values, %x, %y
    : !indices, !indices, !halves, !halves, !halves
  return
}
