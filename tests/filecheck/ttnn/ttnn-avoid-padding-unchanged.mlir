// RUN: tcomp opt %s --ttnn-avoid-padding | filecheck %s

// Its one tile is mostly padding, but that is not worth two reshapes.
// CHECK-LABEL: @small
// CHECK-NEXT:    %[[NEG:.+]] = "ttnn.neg"(%arg0)
// CHECK-NEXT:    return %[[NEG]]
func.func @small(%x: tensor<8x1xf32>) -> tensor<8x1xf32> {
  %0 = "ttnn.neg"(%x) : (tensor<8x1xf32>) -> tensor<8x1xf32>
  return %0 : tensor<8x1xf32>
}

// CHECK-LABEL: @nearly_whole_tiles
// CHECK-NEXT:    %[[NEG:.+]] = "ttnn.neg"(%arg0)
// CHECK-NEXT:    return %[[NEG]]
func.func @nearly_whole_tiles(%x: tensor<4096x60xf32>) -> tensor<4096x60xf32> {
  %0 = "ttnn.neg"(%x) : (tensor<4096x60xf32>) -> tensor<4096x60xf32>
  return %0 : tensor<4096x60xf32>
}
