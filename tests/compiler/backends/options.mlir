// Options are checked though the module is empty.

// RUN: not sparsewave-opt %s --sparsewave-amdgpu-pipeline 2>&1 | FileCheck %s --check-prefix=NO-CHIP
// NO-CHIP: error: {{.*}}option 'chip' is required

// RUN: not sparsewave-opt %s --sparsewave-amdgpu-pipeline='chip=gfx9000 binary-format=none' 2>&1 | FileCheck %s --check-prefix=CHIP
// RUN: not sparsewave-opt %s --sparsewave-to-amdgpu-pipeline='chip=sm_90' 2>&1 | FileCheck %s --check-prefix=CHIP
// CHIP: error: {{.*}}unknown chip '{{.*}}'; AMD's chips are gfx1010,

// RUN: not sparsewave-opt %s --sparsewave-nvptx-pipeline='chip=gfx942' 2>&1 | FileCheck %s --check-prefix=NVIDIA
// NVIDIA: error: {{.*}}unknown chip 'gfx942'; NVIDIA's chips are sm_80,

// RUN: sparsewave-opt %s --sparsewave-amdgpu-pipeline='chip=gfx90a:sramecc+:xnack-'
// RUN: not sparsewave-opt %s --sparsewave-amdgpu-pipeline='chip=gfx90a:fast' 2>&1 | FileCheck %s --check-prefix=SUFFIX
// SUFFIX: error: {{.*}}a chip's suffix must be {{.*}}, not 'fast'

// RUN: not sparsewave-opt %s --sparsewave-amdgpu-pipeline='chip=gfx1101 wavefront-size=0 binary-format=none' 2>&1 | FileCheck %s --check-prefix=WAVE
// WAVE: error: {{.*}}wavefront-size must be 32 or 64, not '0'

// RUN: sparsewave-opt %s --sparsewave-amdgpu-pipeline='chip=gfx942 wavefront-size=32 binary-format=none'
// RUN: not sparsewave-opt %s --sparsewave-amdgpu-pipeline='chip=gfx942 wavefront-size=32' 2>&1 | FileCheck %s --check-prefix=OWN-WAVE
// OWN-WAVE: error: {{.*}}wavefront-size on gfx942 must be 64, not '32'

// RUN: not sparsewave-opt %s --sparsewave-amdgpu-pipeline='chip=gfx942 triple=x86_64-linux' 2>&1 | FileCheck %s --check-prefix=TRIPLE
// TRIPLE: error: {{.*}}triple must be amdgcn-amd-amdhsa{{.*}}, not 'x86_64-linux'

// RUN: not sparsewave-opt %s --sparsewave-amdgpu-pipeline='chip=gfx942 features=cumode' 2>&1 | FileCheck %s --check-prefix=FEATURE
// FEATURE: error: {{.*}}a feature must be '+name' or '-name', not 'cumode'

// RUN: not sparsewave-opt %s --sparsewave-amdgpu-pipeline='chip=gfx1101 features=+wavefrontsize64' 2>&1 | FileCheck %s --check-prefix=WAVE-FEATURE
// WAVE-FEATURE: error: {{.*}}feature '+wavefrontsize64' contradicts gfx1101 wave32

// RUN: not sparsewave-opt %s --sparsewave-nvptx-pipeline='chip=sm_90 features=+ptx60' 2>&1 | FileCheck %s --check-prefix=PTX
// PTX: error: {{.*}}kernels need +ptx78 or newer, not +ptx60

// RUN: not sparsewave-opt %s --sparsewave-amdgpu-pipeline='chip=gfx942 abi-version=300' 2>&1 | FileCheck %s --check-prefix=ABI
// ABI: error: {{.*}}abi-version must be 400, 500 or 600, not '300'

// RUN: not sparsewave-opt %s --sparsewave-amdgpu-pipeline='chip=gfx942 opt-level=4' 2>&1 | FileCheck %s --check-prefix=LEVEL
// LEVEL: error: {{.*}}opt-level must be 0, 1, 2 or 3, not '4'

// RUN: not sparsewave-opt %s --sparsewave-amdgpu-pipeline='chip=gfx942 index-bitwidth=16' 2>&1 | FileCheck %s --check-prefix=INDEX
// INDEX: error: {{.*}}index-bitwidth must be 32 or 64, not '16'

// RUN: not sparsewave-opt %s --sparsewave-amdgpu-pipeline='chip=gfx942 binary-format=elf' 2>&1 | FileCheck %s --check-prefix=FORMAT
// FORMAT: error: {{.*}}binary-format must be none, llvm, isa, bin or fatbin, not 'elf'

// RUN: not sparsewave-opt %s --sparsewave-amdgpu-pipeline="chip=gfx942 rocm-path=%t" 2>&1 | FileCheck %s --check-prefix=ROCM
// ROCM: error: {{.*}}rocm-path '{{.*}}' has no linker at llvm/bin/ld.lld

// RUN: not sparsewave-opt %s --sparsewave-amdgpu-pipeline='chip=gfx942 spmv-mapping=wave-per-row' 2>&1 | FileCheck %s --check-prefix=FOREIGN
// FOREIGN: error: {{.*}}no such option 'spmv-mapping'

// RUN: not sparsewave-opt %s --sparsewave-to-amdgpu-pipeline='chip=gfx942 spmv-mapping=diagonal' 2>&1 | FileCheck %s --check-prefix=MAPPING
// MAPPING: error: {{.*}}unknown SpMV mapping 'diagonal'

// RUN: not sparsewave-opt %s --sparsewave-to-amdgpu-pipeline='chip=gfx942 spmv-mapping=wave-per-row spmv-block-size=96' 2>&1 | FileCheck %s --check-prefix=WAVES
// WAVES: error: {{.*}}spmv-block-size must be a multiple of the wave size, 64
