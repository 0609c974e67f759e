// RUN: tcomp opt %s --ttnn-layout --ttnn-workaround --ttnn-fold-conversions | filecheck %s

!t = tensor<4xf16>

// Both ops work in f32, and the trip through f16 between them rounds.
// CHECK-LABEL: @rounds
// CHECK:         %[[EXP:.+]] = "ttnn.exp"
// CHECK-NEXT:    %[[ROUNDED:.+]] = "ttnn.to_tensor_spec"(%[[EXP]]) {{.*}} -> tensor<4xf16,
// CHECK-NEXT:    %[[WIDE:.+]] = "ttnn.to_tensor_spec"(%[[ROUNDED]]) {{.*}} -> tensor<4xf32,
// CHECK-NEXT:    "ttnn.sin"(%[[WIDE]])
func.func @rounds(%x: !t) -> !t {
  %0 = "ttnn.exp"(%x) : (!t) -> !t
  %1 = "ttnn.sin"(%0) : (!t) -> !t
  return %1 : !t
}
