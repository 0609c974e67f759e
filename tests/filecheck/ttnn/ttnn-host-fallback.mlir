// RUN: tcomp opt %s --ttnn-layout --ttnn-host-fallback --mlir-print-local-scope | filecheck %s

// CHECK-LABEL: @refused
// CHECK-NEXT:    %[[AT:.+]] = "ttnn.to_tensor_spec"(%arg0) {{.*}} -> {{.*}}<system_memory>
// CHECK-NEXT:    %[[TABLE:.+]] = "ttnn.to_tensor_spec"(%arg1) {{.*}} -> {{.*}}<system_memory>
// CHECK-NEXT:    %[[ROWS:.+]] = "ttnn.embedding"(%[[AT]], %[[TABLE]])
// CHECK-SAME:      tcomp.host = "the device takes bf16
// CHECK-NEXT:    %[[BACK:.+]] = "ttnn.to_tensor_spec"(%[[ROWS]]) {{.*}} -> {{.*}}<dram>
// CHECK-NEXT:    return %[[BACK]]
func.func @refused(%at: tensor<1x4xui32>, %table: tensor<8x32xf32>) -> tensor<1x4x32xf32> {
  %0 = "ttnn.embedding"(%at, %table) : (tensor<1x4xui32>, tensor<8x32xf32>) -> tensor<1x4x32xf32>
  return %0 : tensor<1x4x32xf32>
}
