// RUN: sparsewave-opt %s --schedule-sparsewave-position='thread-chunk-size=4 block-size=100' \
// RUN:   | FileCheck %s --check-prefixes=CHECK,ATOMIC
// RUN: sparsewave-opt %s --schedule-sparsewave-position='thread-reduction=segmented' \
// RUN:   | FileCheck %s --check-prefixes=CHECK,SEGMENTED
// RUN: sparsewave-opt %s --schedule-sparsewave-position='mapping=wave wave-size=64' \
// RUN:   | FileCheck %s --check-prefixes=CHECK,WAVE

// CHECK: sparsewave.position_parallel %{{.*}} mapping = "thread"
// CHECK:   memref.store %{{.*}}, %arg4

// ATOMIC: sparsewave.position_parallel %{{.*}} mapping = "thread" block_size = 100
// ATOMIC:   sparsewave.position_for %{{.*}} in %arg0 to %arg1 by 4
// ATOMIC:     %[[KEY:.*]] = memref.load %arg2
// ATOMIC:     %[[VALUE:.*]] = memref.load %arg3
// ATOMIC:     memref.atomic_rmw addf %[[VALUE]], %arg4[%[[KEY]]]

// SEGMENTED: sparsewave.position_parallel %{{.*}} mapping = "thread" block_size = 256
// SEGMENTED:   %[[RUN:.*]]:2 = scf.for
// SEGMENTED:     arith.cmpi ne
// SEGMENTED:     memref.atomic_rmw addf
// SEGMENTED:     scf.yield
// SEGMENTED:   memref.atomic_rmw addf %[[RUN]]#1, %arg4[%[[RUN]]#0]

// WAVE: sparsewave.position_parallel %[[WAVES:.*]] mapping = "wave" block_size = 256
// WAVE:   sparsewave.position_space %arg0 to %arg1 partition %{{.*}} of %[[WAVES]]
// WAVE-COUNT-6: gpu.shuffle {{ *}}up {{.*}} : f32
// WAVE:   memref.atomic_rmw addf
// WAVE: sparsewave.wave_size = 64

// CHECK-NOT: position_reduce
func.func @histogram(%lower: index, %upper: index, %keys: memref<?xindex>, %values: memref<?xf32>,
                     %out: memref<?xf32>) {
  sparsewave.position_reduce %lower to %upper into %out kind = "sum" {
  ^bb0(%position: index):
    %key = memref.load %keys[%position] : memref<?xindex>
    %value = memref.load %values[%position] : memref<?xf32>
    sparsewave.yield %key, %value : index, f32
  } : index, memref<?xf32>
  return
}
