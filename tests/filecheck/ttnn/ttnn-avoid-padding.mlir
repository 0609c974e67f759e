// RUN: tcomp opt %s --ttnn-avoid-padding | filecheck %s

// In tiles, the last axis of 1 would be padded to 32.
!thin = tensor<4096x64x1xf32>

// CHECK-LABEL: @elementwise
// CHECK-NEXT:    %[[SQUARE:.+]] = "ttnn.reshape"(%arg0) {{.*}} -> tensor<512x512xf32>
// CHECK-NEXT:    %[[NEG:.+]] = "ttnn.neg"(%[[SQUARE]])
// CHECK-NEXT:    %[[THIN:.+]] = "ttnn.reshape"(%[[NEG]]) {{.*}} -> tensor<4096x64x1xf32>
// CHECK-NEXT:    return %[[THIN]]
func.func @elementwise(%x: !thin) -> !thin {
  %0 = "ttnn.neg"(%x) : (!thin) -> !thin
  return %0 : !thin
}
