// RUN: tcomp opt %s --ttnn-layout --const-eval-hoist-transform | filecheck %s

!row = tensor<1x2xf32>
!t = tensor<1024x2xf32>

// The weight is sent at load, but the repeat stays: its larger result would be kept for good.
// CHECK-LABEL: func.func @expands_a_weight(
// CHECK-NEXT:    %[[ROW:.+]] = ttcore.load_cached
// CHECK-NEXT:    "ttnn.repeat"(%[[ROW]])
func.func @expands_a_weight() -> !t {
  %w = "ttnn.constant"() <{value = dense<[[1.0, 2.0]]> : !row}> : () -> !row
  %0 = "ttnn.repeat"(%w) <{repeat_dims = #ttnn.shape<1024x1>}> : (!row) -> !t
  return %0 : !t
}

// CHECK-LABEL: func.func @depends_on_an_input(
// CHECK-NEXT:    %[[ROW:.+]] = ttcore.load_cached
// CHECK-NEXT:    "ttnn.add"(%arg0, %[[ROW]])
func.func @depends_on_an_input(%x: !row) -> !row {
  %w = "ttnn.constant"() <{value = dense<[[1.0, 2.0]]> : !row}> : () -> !row
  %0 = "ttnn.add"(%x, %w) : (!row, !row) -> !row
  return %0 : !row
}
