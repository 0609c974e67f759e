// RUN: tcomp opt %s --ttnn-fold-broadcasts | filecheck %s

!t = tensor<4x8xf32>

// CHECK-LABEL: @tiles_a_longer_axis
// CHECK-NEXT:    %[[REPEAT:.+]] = "ttnn.repeat"(%arg0)
// CHECK-NEXT:    "ttnn.add"(%[[REPEAT]], %arg1)
func.func @tiles_a_longer_axis(%pair: tensor<4x2xf32>, %x: !t) -> !t {
  %0 = "ttnn.repeat"(%pair) <{repeat_dims = #ttnn.shape<1x4>}> : (tensor<4x2xf32>) -> !t
  %1 = "ttnn.add"(%0, %x) : (!t, !t) -> !t
  return %1 : !t
}

// CHECK-LABEL: @does_not_broadcast
// CHECK-NEXT:    %[[REPEAT:.+]] = "ttnn.repeat"(%arg0)
// CHECK-NEXT:    "ttnn.softmax"(%[[REPEAT]])
func.func @does_not_broadcast(%x: tensor<4x1xf32>) -> !t {
  %0 = "ttnn.repeat"(%x) <{repeat_dims = #ttnn.shape<1x8>}> : (tensor<4x1xf32>) -> !t
  %1 = "ttnn.softmax"(%0) <{dimension = 1 : si32}> : (!t) -> !t
  return %1 : !t
}
