// RUN: tcomp opt %s --ttir-element-type-normalization | filecheck %s --check-prefixes=CHECK,F32
// RUN: tcomp opt %s --ttir-element-type-normalization=bf16 \
// RUN:   | filecheck %s --check-prefixes=CHECK,BF16

// The function keeps its types.
// CHECK-LABEL: @integers(%arg0: tensor<4xi64>) -> tensor<4xi64>
// CHECK-NEXT:    %[[X:.+]] = "ttir.typecast"(%arg0) {{.*}} -> tensor<4xi32>
// CHECK-NEXT:    %[[SUM:.+]] = "ttir.add"(%[[X]], %[[X]]) {{.*}} -> tensor<4xi32>
// CHECK-NEXT:    %[[WIDE:.+]] = "ttir.typecast"(%[[SUM]]) {{.*}} -> tensor<4xi64>
// CHECK-NEXT:    return %[[WIDE]]
func.func @integers(%x: tensor<4xi64>) -> tensor<4xi64> {
  %0 = "ttir.add"(%x, %x) : (tensor<4xi64>, tensor<4xi64>) -> tensor<4xi64>
  return %0 : tensor<4xi64>
}

// CHECK-LABEL: @floats(%arg0: tensor<4x4xf32>) -> tensor<4x4xf32>
// F32-NEXT:      "ttir.matmul"(%arg0, %arg0) {{.*}} -> tensor<4x4xf32>
// BF16-NEXT:     %[[X:.+]] = "ttir.typecast"(%arg0) {{.*}} -> tensor<4x4xbf16>
// BF16-NEXT:     "ttir.matmul"(%[[X]], %[[X]]) {{.*}} -> tensor<4x4xbf16>
func.func @floats(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %0 = "ttir.matmul"(%x, %x) : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  return %0 : tensor<4x4xf32>
}
