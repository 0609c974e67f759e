// RUN: tcomp opt %s --ttir-to-ttir-decomposition | filecheck %s

// CHECK-LABEL: @dot_general
// CHECK-NEXT:    %[[RHS:.+]] = "ttir.permute"(%arg1) <{permutation = array<i64: 1, 0>}>
// CHECK-NEXT:    %[[RESULT:.+]] = "ttir.matmul"(%arg0, %[[RHS]])
// CHECK-NEXT:    return %[[RESULT]]
func.func @dot_general(%a: tensor<2x8xf32>, %b: tensor<4x8xf32>) -> tensor<2x4xf32> {
  %0 = "ttir.dot_general"(%a, %b) <{
    batch_dims_lhs = array<i64>, contract_dims_lhs = array<i64: 1>,
    batch_dims_rhs = array<i64>, contract_dims_rhs = array<i64: 1>
  }> : (tensor<2x8xf32>, tensor<4x8xf32>) -> tensor<2x4xf32>
  return %0 : tensor<2x4xf32>
}

// The sum is in the wider type, and is rounded once.
// CHECK-LABEL: @mixed_types
// CHECK-NEXT:    %[[WIDE:.+]] = "ttir.typecast"(%arg0) {{.*}} -> tensor<4xf32>
// CHECK-NEXT:    %[[SUM:.+]] = "ttir.add"(%[[WIDE]], %arg1) {{.*}} -> tensor<4xf32>
// CHECK-NEXT:    %[[NARROW:.+]] = "ttir.typecast"(%[[SUM]]) {{.*}} -> tensor<4xbf16>
// CHECK-NEXT:    return %[[NARROW]]
func.func @mixed_types(%a: tensor<4xbf16>, %b: tensor<4xf32>) -> tensor<4xbf16> {
  %0 = "ttir.add"(%a, %b) : (tensor<4xbf16>, tensor<4xf32>) -> tensor<4xbf16>
  return %0 : tensor<4xbf16>
}
