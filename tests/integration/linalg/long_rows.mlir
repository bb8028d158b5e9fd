// y += A x and Y += A X, where two rows are so long that several blocks share each.
//
// PRINTS: 9 80006 7 36007 1207
// PRINTS: 9 12 15 18 80006 80005 80009 80003 7 7 7 7 36007 36007 36007 36007 1207 1207 1207 1207

#csr = #sparse_tensor.encoding<{ map = (i, j) -> (i : dense, j : compressed) }>
!a = tensor<5x20000xf64, #csr>

func.func private @printMemrefF64(tensor<*xf64> {bufferization.access = "read"})

func.func @remainder(%number: index, %divisor: index) -> f64 {
  %rest = arith.remui %number, %divisor : index
  %integer = arith.index_cast %rest : index to i64
  %float = arith.sitofp %integer : i64 to f64
  return %float : f64
}

func.func @main() {
  %three = arith.constant 3 : index
  %five = arith.constant 5 : index
  %zero = arith.constant 0.0 : f64
  %one = arith.constant 1.0 : f64
  %lengths = arith.constant dense<[2, 20000, 0, 9000, 300]> : tensor<5xindex>
  %dense = tensor.generate {
  ^bb0(%i: index, %j: index):
    %length = tensor.extract %lengths[%i] : tensor<5xindex>
    %is_stored = arith.cmpi ult, %j, %length : index
    %rest = func.call @remainder(%j, %three) : (index, index) -> f64
    %value = arith.addf %rest, %one : f64
    %element = arith.select %is_stored, %value, %zero : f64
    tensor.yield %element : f64
  } : tensor<5x20000xf64>
  %a = sparse_tensor.convert %dense : tensor<5x20000xf64> to !a

  %vector = tensor.generate {
  ^bb0(%j: index):
    %rest = func.call @remainder(%j, %five) : (index, index) -> f64
    tensor.yield %rest : f64
  } : tensor<20000xf64>
  %start = arith.constant dense<7.0> : tensor<5xf64>
  %y = linalg.matvec ins(%a, %vector : !a, tensor<20000xf64>) outs(%start : tensor<5xf64>) -> tensor<5xf64>
  %any = tensor.cast %y : tensor<5xf64> to tensor<*xf64>
  call @printMemrefF64(%any) : (tensor<*xf64>) -> ()

  %matrix = tensor.generate {
  ^bb0(%j: index, %k: index):
    %sum = arith.addi %j, %k : index
    %rest = func.call @remainder(%sum, %five) : (index, index) -> f64
    tensor.yield %rest : f64
  } : tensor<20000x4xf64>
  %starts = arith.constant dense<7.0> : tensor<5x4xf64>
  %ys = linalg.matmul ins(%a, %matrix : !a, tensor<20000x4xf64>) outs(%starts : tensor<5x4xf64>) -> tensor<5x4xf64>
  %all = tensor.cast %ys : tensor<5x4xf64> to tensor<*xf64>
  call @printMemrefF64(%all) : (tensor<*xf64>) -> ()
  return
}
