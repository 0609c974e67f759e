// RUN: tcomp opt %s --ttnn-fold-broadcasts | filecheck %s

!column = tensor<4x1xf32>
!t = tensor<4x8xf32>

// CHECK-LABEL: @implicit
// CHECK-NEXT:    %[[MAX:.+]] = "ttnn.maximum"(%arg0, %arg1) : (tensor<4x1xf32>, tensor<4x8xf32>)
// CHECK-NEXT:    return %[[MAX]]
func.func @implicit(%floor: !column, %x: !t) -> !t {
  %0 = "ttnn.repeat"(%floor) <{repeat_dims = #ttnn.shape<1x8>}> : (!column) -> !t
  %1 = "ttnn.maximum"(%0, %x) : (!t, !t) -> !t
  return %1 : !t
}

// CHECK-LABEL: @repeat_afterwards
// CHECK-NEXT:    %[[EXP:.+]] = "ttnn.exp"(%arg0) {{.*}} -> tensor<4x1xf32>
// CHECK-NEXT:    %[[REPEAT:.+]] = "ttnn.repeat"(%[[EXP]]) <{repeat_dims = #ttnn.shape<1x8>}>
// CHECK-NEXT:    return %[[REPEAT]]
func.func @repeat_afterwards(%x: !column) -> !t {
  %0 = "ttnn.repeat"(%x) <{repeat_dims = #ttnn.shape<1x8>}> : (!column) -> !t
  %1 = "ttnn.exp"(%0) : (!t) -> !t
  return %1 : !t
}
