// RUN: sparsewave-opt %s --split-input-file --verify-diagnostics --convert-torch-to-sparsewave | FileCheck %s

// Calls are resolved even when no Torch function is left.
// CHECK: call @converted(%arg0) : (memref<4xf32>) -> ()
func.func private @converted(memref<4xf32>)
func.func @host(%x: memref<4xf32>) {
  "sparsewave_runtime.call"(%x) <{callee = @converted}> : (memref<4xf32>) -> ()
  return
}

// -----

func.func @host() {
  // expected-error @+1 {{calls the unknown function @absent}}
  "sparsewave_runtime.call"() <{callee = @absent}> : () -> ()
  return
}

// -----

func.func @host() {
  // expected-error @+1 {{needs a 'callee' that names a function}}
  "sparsewave_runtime.call"() <{callee = "host"}> : () -> ()
  return
}

// -----

func.func private @converted(memref<4xf32>)
func.func @host(%x: memref<?xf32>) {
  // expected-error @+1 {{has the type (memref<?xf32>) -> (), but @converted has (memref<4xf32>) -> ()}}
  "sparsewave_runtime.call"(%x) <{callee = @converted}> : (memref<?xf32>) -> ()
  return
}
