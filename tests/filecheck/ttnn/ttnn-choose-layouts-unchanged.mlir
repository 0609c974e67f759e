// RUN: tcomp opt %s --ttnn-layout --ttnn-choose-layouts | filecheck %s

// CHECK-LABEL: @whole_tiles
// CHECK-NEXT:    %[[WIDE:.+]] = "ttnn.reshape"(%arg0)
// CHECK-NEXT:    return %[[WIDE]]
func.func @whole_tiles(%x: tensor<64x64xf32>) -> tensor<32x128xf32> {
  %0 = "ttnn.reshape"(%x) <{shape = [32 : i32, 128 : i32]}> : (tensor<64x64xf32>) -> tensor<32x128xf32>
  return %0 : tensor<32x128xf32>
}

// CHECK-LABEL: @takes_only_tiles
// CHECK-NEXT:    %[[SOFTMAX:.+]] = "ttnn.softmax"(%arg0)
// CHECK-NEXT:    return %[[SOFTMAX]]
func.func @takes_only_tiles(%x: tensor<4096x2xf32>) -> tensor<4096x2xf32> {
  %0 = "ttnn.softmax"(%x) <{dimension = 1 : si32}> : (tensor<4096x2xf32>) -> tensor<4096x2xf32>
  return %0 : tensor<4096x2xf32>
}
