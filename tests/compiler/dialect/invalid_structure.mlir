// RUN: sparsewave-opt %s --split-input-file --verify-diagnostics

func.func @f(%n: index) {
  // expected-error @+1 {{must end the region of a sparsewave operation, but is in 'func.func'}}
  sparsewave.yield
  return
}

// -----

func.func @f(%n: index) {
  sparsewave.position_for %n in %n to %n by 2 : index {
  ^bb0(%i0: index, %i1: index):
    // expected-error @+1 {{must be the last operation in its region}}
    sparsewave.yield
    %k = arith.constant 0 : index
  }
  return
}

// -----

func.func @f(%n: index) {
  sparsewave.position_for %n in %n to %n by 2 : index {
  ^bb0(%i0: index, %i1: index):
    scf.execute_region {
      // expected-error @+1 {{operand #1 does not dominate this use}}
      %a = arith.addi %n, %b : index
      scf.yield
    }
    // expected-note @+1 {{operand defined here}}
    %b = arith.addi %n, %n : index
  }
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @+1 {{region must have one block, but has 2}}
  sparsewave.position_for %n in %n to %n by 2 : index {
  ^bb0(%i0: index, %i1: index):
    cf.br ^next
  ^next:
    sparsewave.yield
  }
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @+1 {{unknown operation 'sparsewave.spvm'; did you mean 'sparsewave.spmv'?}}
  sparsewave.spvm %n : index
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @+1 {{unknown operation 'sparsewave.transpose'}}
  "sparsewave.transpose"() : () -> ()
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @+1 {{operation 'other.op' is from the unregistered dialect 'other'}}
  "other.op"() : () -> ()
  return
}

// -----

// expected-error @+1 {{type 'other.type' is from the unregistered dialect 'other'}}
func.func private @f(!other.type)

// -----

// expected-error @+1 {{attribute 'other' is from the unregistered dialect 'other'}}
module attributes {test.a = #other<1>} {}

// -----

func.func @f(%n: index) {
  // expected-error @+1 {{requires 5 operands, but has 1}}
  "sparsewave.spmv"(%n) : (index) -> ()
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @+1 {{requires 2 results, but has 1}}
  %a = "sparsewave.position_split"(%n) {factor = 2} : (index) -> index
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @+1 {{result 'inner' must be index, but is i32}}
  %a:2 = "sparsewave.position_split"(%n) {factor = 2} : (index) -> (index, i32)
  return
}

// -----

func.func @f(%n: i32) {
  // expected-error @+1 {{'position' must be index, but is i32}}
  %a:2 = "sparsewave.position_split"(%n) {factor = 2} : (i32) -> (index, index)
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @+1 {{requires attribute 'factor'}}
  %a:2 = "sparsewave.position_split"(%n) : (index) -> (index, index)
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @+1 {{'factor' must be an integer, but is 2.000000e+00 : f64}}
  %a:2 = "sparsewave.position_split"(%n) {factor = 2.0} : (index) -> (index, index)
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @+1 {{requires 1 region, but has 0}}
  "sparsewave.position_parallel"(%n) {mapping = "wave"} : (index) -> ()
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @+1 {{requires 1 region, but has 2}}
  "sparsewave.position_parallel"(%n) ({}, {}) {mapping = "wave"} : (index) -> ()
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @+1 {{requires attribute 'operandSegmentSizes'}}
  "sparsewave.position_reorder"(%n) ({}) {order = [0]} : (index) -> ()
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @+1 {{'operandSegmentSizes' must count the operands of lower, upper}}
  "sparsewave.position_reorder"(%n) ({}) {operandSegmentSizes = array<i32: 1, 1>} : (index) -> ()
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @+1 {{expected 'by'}}
  %a:2 = sparsewave.position_split %n over 2 : index
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @+1 {{expected an integer}}
  %a:2 = sparsewave.position_split %n by %n : index
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @+1 {{duplicate key 'factor'}}
  %a:2 = sparsewave.position_split %n by 2 {factor = 3} : index
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @+1 {{expected ':'}}
  %a:2 = sparsewave.position_split %n by 2
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @+1 {{expected a string for 'mapping'}}
  sparsewave.position_parallel %n mapping = wave {}
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @+1 {{expected 3 operand types, but found 2}}
  sparsewave.gather %n, %n, %n : index, index
  return
}
