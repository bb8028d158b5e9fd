// Text on which MLIR's own parser or its bindings would crash.
// RUN: sparsewave-opt %s --split-input-file --verify-diagnostics

func.func @uses() -> f32 {
  // expected-error @+1 {{use of undeclared SSA value name}}
  return %zero : f32
}
func.func @defines_and_then_fails() {
  %zero = arith.constant 0.0 : f32
  %bad = arith.constant 0.0 : nonsense
}

// -----

func.func @defines_in_a_later_region(%condition: i1) {
  // expected-error @+1 {{use of undeclared SSA value name}}
  %sum = arith.addf %one, %one : f32
  scf.if %condition {
    %one = arith.constant 1.0 : f32
    %bad = arith.constant 0.0 : nonsense
  }
}

// -----

func.func @a_later_block_may_define(%condition: i1) -> f32 {
  cf.br ^first
^second:
  scf.if %condition {
    %twice = arith.addf %one, %one : f32
  }
  return %one : f32
^first:
  %one = arith.constant 1.0 : f32
  cf.br ^second
}
func.func @"a-quoted-name"(%one: f32) -> f32 {
  return %one : f32
}
func.func @and_names_may_recur(%one: f32) -> f32 {
  %twice = arith.addf %one, %one : f32
  return %twice : f32
}

// -----

// expected-error @+1 {{a sparse tensor encoding needs a 'map'}}
#empty = #sparse_tensor.encoding<{}>

// -----

func.func @wide_segments(%a: index) {
  // expected-error @+1 {{'operandSegmentSizes' is an array of an unsupported element type}}
  "sparsewave.position_reorder"(%a, %a, %a, %a) ({
  ^bb0(%i: index, %j: index):
  }) {operandSegmentSizes = array<i128: 2, 2>, order = [1, 0]} : (index, index, index, index) -> ()
  return
}

// -----

func.func @far_result(%a: index) -> index {
  // expected-error @+1 {{a result number must be below 100,000}}
  return %a#4294967295 : index
}
