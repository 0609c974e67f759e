// RUN: tcomp opt %s --ttnn-layout --ttnn-workaround | filecheck %s

// The library looks up in bf16 only, which would lose bits.
// CHECK-LABEL: @would_lose
// CHECK-NEXT:    %[[ROWS:.+]] = "ttnn.embedding"(%arg0, %arg1)
// CHECK-NEXT:    return %[[ROWS]]
func.func @would_lose(%at: tensor<1x4xui32>, %table: tensor<8x32xf32>) -> tensor<1x4x32xf32> {
  %0 = "ttnn.embedding"(%at, %table) : (tensor<1x4xui32>, tensor<8x32xf32>) -> tensor<1x4x32xf32>
  return %0 : tensor<1x4x32xf32>
}
