// RUN: sparsewave-opt %s --convert-sparsewave-to-gpu --canonicalize --cse \
// RUN:   | FileCheck %s --check-prefix=THREAD --implicit-check-not=gpu.shuffle \
// RUN:     --implicit-check-not=atomic
// RUN: sparsewave-opt %s --convert-sparsewave-to-gpu='mapping=wave-per-row' \
// RUN:   | FileCheck %s --check-prefix=WAVE32 --implicit-check-not=gpu.shuffle
// RUN: sparsewave-opt %s --canonicalize \
// RUN:   --convert-sparsewave-to-gpu='mapping=block-per-row block-size=192 wave-size=64' \
// RUN:   | FileCheck %s --check-prefix=BLOCK --implicit-check-not=gpu.shuffle
// RUN: sparsewave-opt %s --convert-sparsewave-to-gpu='mapping=wave-per-position' \
// RUN:   | FileCheck %s --check-prefix=POSITION --implicit-check-not=sparsewave.position \
// RUN:     --implicit-check-not=sparsewave.csr --implicit-check-not=memref.dim

// THREAD: %[[ROWS:.*]] = memref.dim %arg4
// THREAD: gpu.launch
// THREAD:   %[[INSIDE:.*]] = arith.cmpi slt, %[[ROW:.*]], %[[ROWS]]
// THREAD:   scf.if %[[INSIDE]]
// THREAD:     %[[SUM:.*]] = scf.for
// THREAD:       math.fma
// THREAD:     memref.store %[[SUM]], %arg4[%[[ROW]]]
// THREAD: sparsewave.kernel_name = "product"

// WAVE32:         scf.for
// WAVE32-COUNT-5: gpu.shuffle {{ *}}xor
// WAVE32:         memref.store

// BLOCK:         workgroup(%[[SUMS:.*]] : memref<3xf32, #gpu.address_space<workgroup>>)
// BLOCK-COUNT-6: gpu.shuffle {{ *}}xor
// BLOCK:         memref.store %{{.*}}, %[[SUMS]]
// BLOCK:         gpu.barrier
// BLOCK:         memref.load %[[SUMS]]
// BLOCK-COUNT-2: gpu.shuffle {{ *}}xor
// BLOCK:         memref.store %{{.*}}, %arg4

// Sizes are read on the host, and the name goes to the launch that does the work.
// POSITION-COUNT-5: memref.dim
// POSITION:         gpu.launch
// POSITION:         sparsewave.kernel_name = "product_zero"
// POSITION:         memref.dim %arg0
// POSITION:         gpu.launch
// POSITION:           scf.while
// POSITION:           gpu.shuffle {{ *}}up
// POSITION:           memref.atomic_rmw addf
// POSITION:         sparsewave.kernel_name = "product"

!indices = memref<?xi32>
!floats = memref<?xf32>

func.func @spmv(%offsets: !indices, %columns: !indices, %values: !floats, %x: !floats, %y: !floats) {
  sparsewave.spmv %offsets, %columns, %values, %x, %y {sparsewave.kernel_name = "product"}
    : !indices, !indices, !floats, !floats, !floats
  return
}
