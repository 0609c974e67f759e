// RUN: tcomp opt %s --ttnn-layout --ttnn-update-per-user | filecheck %s

// One position stands for both users.
// CHECK:      "ttnn.update_cache"(%arg0, %arg1, %arg2)
// CHECK-NEXT: return %arg0
func.func @step(%cache: tensor<2x4x64x32xbf16>, %x: tensor<1x4x2x32xbf16>, %at: tensor<1xi32>) -> tensor<2x4x64x32xbf16> {
  %0 = "ttnn.update_cache"(%cache, %x, %at) <{batch_offset = 0 : i32}> : (tensor<2x4x64x32xbf16>, tensor<1x4x2x32xbf16>, tensor<1xi32>) -> tensor<2x4x64x32xbf16>
  return %0 : tensor<2x4x64x32xbf16>
}
