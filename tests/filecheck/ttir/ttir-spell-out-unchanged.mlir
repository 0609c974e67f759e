// RUN: tcomp opt %s --ttir-spell-out | filecheck %s

!heads = tensor<1x2x8x16xbf16>

// CHECK-LABEL: @causal
// CHECK-NEXT:    %[[HEADS:.+]] = "ttir.scaled_dot_product_attention"(%arg0, %arg1, %arg1)
// CHECK-NEXT:    return %[[HEADS]]
func.func @causal(%q: !heads, %k: !heads) -> !heads {
  %0 = "ttir.scaled_dot_product_attention"(%q, %k, %k)
    <{operandSegmentSizes = array<i32: 1, 1, 1, 0, 0>}> : (!heads, !heads, !heads) -> !heads
  return %0 : !heads
}

// CHECK-LABEL: @unsigned
// CHECK-NEXT:    %[[REST:.+]] = "ttir.remainder"(%arg0, %arg1)
// CHECK-NEXT:    return %[[REST]]
func.func @unsigned(%a: tensor<4xui32>, %b: tensor<4xui32>) -> tensor<4xui32> {
  %0 = "ttir.remainder"(%a, %b) : (tensor<4xui32>, tensor<4xui32>) -> tensor<4xui32>
  return %0 : tensor<4xui32>
}
