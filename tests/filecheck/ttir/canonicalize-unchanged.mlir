// RUN: tcomp opt %s --canonicalize | filecheck %s

// The trip through bf16 rounds.
// CHECK-LABEL: @there_and_back
// CHECK-NEXT:    %[[NARROW:.+]] = "ttir.typecast"(%arg0)
// CHECK-NEXT:    %[[WIDE:.+]] = "ttir.typecast"(%[[NARROW]])
// CHECK-NEXT:    return %[[WIDE]]
func.func @there_and_back(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "ttir.typecast"(%x) : (tensor<4xf32>) -> tensor<4xbf16>
  %1 = "ttir.typecast"(%0) : (tensor<4xbf16>) -> tensor<4xf32>
  return %1 : tensor<4xf32>
}

// CHECK-LABEL: @square_transpose
// CHECK-NEXT:    %[[TRANSPOSED:.+]] = "ttir.permute"(%arg0)
// CHECK-NEXT:    return %[[TRANSPOSED]]
func.func @square_transpose(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %0 = "ttir.permute"(%x) <{permutation = array<i64: 1, 0>}> : (tensor<4x4xf32>) -> tensor<4x4xf32>
  return %0 : tensor<4x4xf32>
}
