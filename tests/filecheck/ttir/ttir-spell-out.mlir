// RUN: tcomp opt %s --ttir-spell-out | filecheck %s

// CHECK-LABEL: @tanh_gelu
// CHECK-NOT:     ttir.gelu
// CHECK:         "ttir.sigmoid"
func.func @tanh_gelu(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "ttir.gelu_tanh"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

!heads = tensor<1x2x8x16xbf16>

// CHECK-LABEL: @sink
// CHECK:         %[[QUERY:.+]] = "ttir.multiply"(%arg0,
// CHECK-NEXT:    "ttir.scaled_dot_product_attention"(%[[QUERY]], {{.*}}scale = 1.000000e+00
func.func @sink(%q: !heads, %k: !heads, %sink: tensor<1x2x1x1xbf16>) -> !heads {
  %0 = "ttir.scaled_dot_product_attention"(%q, %k, %k, %sink)
    <{operandSegmentSizes = array<i32: 1, 1, 1, 0, 1>}>
    : (!heads, !heads, !heads, tensor<1x2x1x1xbf16>) -> !heads
  return %0 : !heads
}

// CHECK-LABEL: @blind
// CHECK-NOT:     blind_is_nan
// CHECK:         "ttir.max"(%arg2)
// CHECK:         %[[BLIND:.+]] = "ttir.lt"
// CHECK:         "ttir.where"(%[[BLIND]],
func.func @blind(%q: !heads, %k: !heads, %mask: tensor<1x1x8x8xbf16>) -> !heads {
  %0 = "ttir.scaled_dot_product_attention"(%q, %k, %k, %mask)
    <{is_causal = false, blind_is_nan = true, operandSegmentSizes = array<i32: 1, 1, 1, 1, 0>}>
    : (!heads, !heads, !heads, tensor<1x1x8x8xbf16>) -> !heads
  return %0 : !heads
}

// CHECK-LABEL: @truth
// CHECK:         %[[TRUTH:.+]] = "ttir.ne"(%arg0,
// CHECK-NEXT:    "ttir.logical_not"(%[[TRUTH]])
func.func @truth(%x: tensor<4xf32>) -> tensor<4xi1> {
  %0 = "ttir.typecast"(%x) : (tensor<4xf32>) -> tensor<4xi1>
  %1 = "ttir.bitwise_not"(%0) : (tensor<4xi1>) -> tensor<4xi1>
  return %1 : tensor<4xi1>
}
