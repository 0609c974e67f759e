// RUN: tcomp opt %s --ttnn-layout --ttnn-update-per-user | filecheck %s

// CHECK:      height_sharded
// CHECK:      "ttnn.permute"(%arg1) <{permutation = array<i64: 0, 2, 1, 3>}>
// CHECK:      "ttnn.paged_update_cache"(%arg0,
// CHECK-NEXT: return %arg0
func.func @step(%cache: tensor<2x4x64x32xbf16>, %x: tensor<1x4x2x32xbf16>, %at: tensor<2xi32>) -> tensor<2x4x64x32xbf16> {
  %0 = "ttnn.update_cache"(%cache, %x, %at) <{batch_offset = 0 : i32}> : (tensor<2x4x64x32xbf16>, tensor<1x4x2x32xbf16>, tensor<2xi32>) -> tensor<2x4x64x32xbf16>
  return %0 : tensor<2x4x64x32xbf16>
}
