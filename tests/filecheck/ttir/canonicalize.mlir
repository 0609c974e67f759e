// RUN: tcomp opt %s --canonicalize | filecheck %s

// CHECK-LABEL: @there_and_back
// CHECK-NEXT:    return %arg0
func.func @there_and_back(%x: tensor<4x6xf32>) -> tensor<4x6xf32> {
  %0 = "ttir.reshape"(%x) <{shape = [24 : i32]}> : (tensor<4x6xf32>) -> tensor<24xf32>
  %1 = "ttir.reshape"(%0) <{shape = [4 : i32, 6 : i32]}> : (tensor<24xf32>) -> tensor<4x6xf32>
  return %1 : tensor<4x6xf32>
}

// The axes are of one size, so only the permutation would show the wrong order.
!cube = tensor<2x2x2xf32>
// CHECK-LABEL: @two_permutes
// CHECK-NEXT:    %[[BOTH:.+]] = "ttir.permute"(%arg0) <{permutation = array<i64: 1, 2, 0>}>
// CHECK-NEXT:    return %[[BOTH]]
func.func @two_permutes(%x: !cube) -> !cube {
  %0 = "ttir.permute"(%x) <{permutation = array<i64: 1, 0, 2>}> : (!cube) -> !cube
  %unused = "ttir.exp"(%0) : (!cube) -> !cube
  %1 = "ttir.permute"(%0) <{permutation = array<i64: 0, 2, 1>}> : (!cube) -> !cube
  return %1 : !cube
}
