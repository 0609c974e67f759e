// RUN: tcomp opt %s --ttnn-layout --ttnn-decompose-layouts | filecheck %s

// A typecast is one of the library's calls already, and needs no device handle.
// CHECK-LABEL: @typecast
// CHECK-NEXT:    %[[NARROW:.+]] = "ttnn.typecast"(%arg0)
// CHECK-NEXT:    return %[[NARROW]]
func.func @typecast(%x: tensor<4x8xf32>) -> tensor<4x8xbf16> {
  %0 = "ttnn.typecast"(%x) : (tensor<4x8xf32>) -> tensor<4x8xbf16>
  return %0 : tensor<4x8xbf16>
}
