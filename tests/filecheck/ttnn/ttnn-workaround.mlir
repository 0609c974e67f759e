// RUN: tcomp opt %s --ttnn-layout --ttnn-workaround=narrow | filecheck %s

// The device has no f16, and f32 holds every value of it.
// CHECK-LABEL: @widened
// CHECK-NEXT:    %[[X:.+]] = "ttnn.to_tensor_spec"(%arg0) {{.*}} -> tensor<4xf32,
// CHECK-NEXT:    %[[EXP:.+]] = "ttnn.exp"(%[[X]]) {{.*}} -> tensor<4xf32,
// CHECK-NEXT:    %[[BACK:.+]] = "ttnn.to_tensor_spec"(%[[EXP]]) {{.*}} -> tensor<4xf16,
// CHECK-NEXT:    return %[[BACK]]
func.func @widened(%x: tensor<4xf16>) -> tensor<4xf16> {
  %0 = "ttnn.exp"(%x) : (tensor<4xf16>) -> tensor<4xf16>
  return %0 : tensor<4xf16>
}

// The library looks up in bf16 only, which `narrow` allows.
// CHECK-LABEL: @narrowed
// CHECK:         %[[TABLE:.+]] = "ttnn.to_tensor_spec"(%arg1) {{.*}} -> tensor<8x32xbf16,
// CHECK-NEXT:    %[[ROWS:.+]] = "ttnn.embedding"(%{{.+}}, %[[TABLE]])
// CHECK-NEXT:    "ttnn.to_tensor_spec"(%[[ROWS]]) {{.*}} -> tensor<1x4x32xf32,
func.func @narrowed(%at: tensor<1x4xui32>, %table: tensor<8x32xf32>) -> tensor<1x4x32xf32> {
  %0 = "ttnn.embedding"(%at, %table) : (tensor<1x4xui32>, tensor<8x32xf32>) -> tensor<1x4x32xf32>
  return %0 : tensor<1x4x32xf32>
}
