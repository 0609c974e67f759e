// RUN: tcomp opt %s --ttnn-layout --ttnn-host-fallback | filecheck %s

// CHECK-LABEL: @taken
// CHECK-NEXT:    %[[EXP:.+]] = "ttnn.exp"(%arg0) : (
// CHECK-NEXT:    return %[[EXP]]
func.func @taken(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "ttnn.exp"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
