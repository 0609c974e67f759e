// RUN: tcomp opt %s --ttnn-layout --ttnn-workaround --ttnn-fold-conversions | filecheck %s

!t = tensor<4xf32>

// The device has no i1, so the mask would go to the host and back.
// CHECK-LABEL: @mask
// CHECK-NEXT:    %[[MASK:.+]] = "ttnn.lt"(%arg0, %arg1) {{.*}} -> tensor<4xf32,
// CHECK-NEXT:    %[[LESSER:.+]] = "ttnn.where"(%[[MASK]], %arg0, %arg1)
// CHECK-NEXT:    return %[[LESSER]]
func.func @mask(%a: !t, %b: !t) -> !t {
  %0 = "ttnn.lt"(%a, %b) : (!t, !t) -> tensor<4xi1>
  %1 = "ttnn.where"(%0, %a, %b) : (tensor<4xi1>, !t, !t) -> !t
  return %1 : !t
}
