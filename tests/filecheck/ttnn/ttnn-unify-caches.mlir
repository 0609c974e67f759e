// RUN: tcomp opt %s --ttnn-layout --ttnn-unify-caches | filecheck %s
// RUN: tcomp opt %s --ttnn-layout --ttnn-unify-caches=narrow=true | filecheck %s --check-prefix=NARROW

// The device updates a cache of f32, but has no attention to one.
// CHECK:  "ttnn.update_cache"{{.*}}tcomp.host = "its cache is kept on the host"
// NARROW: "ttnn.update_cache"(%arg3, {{.*}} : (tensor<1x2x64x32xbf16
func.func @step(%x: tensor<1x2x1x32xf32>, %q: tensor<1x1x2x32xf32>, %at: tensor<1xi32>,
    %keys: tensor<1x2x64x32xf32> {tcomp.state = "keys", tcomp.hidden})
    -> (tensor<1x1x2x32xf32>, tensor<1x2x64x32xf32> {tcomp.state = "keys", tcomp.hidden}) {
  %0 = "ttnn.update_cache"(%keys, %x, %at) <{batch_offset = 0 : i32}> : (tensor<1x2x64x32xf32>, tensor<1x2x1x32xf32>, tensor<1xi32>) -> tensor<1x2x64x32xf32>
  %1 = "ttnn.scaled_dot_product_attention_decode"(%q, %0, %0, %at) <{operandSegmentSizes = array<i32: 1, 1, 1, 0, 1, 0>}> : (tensor<1x1x2x32xf32>, tensor<1x2x64x32xf32>, tensor<1x2x64x32xf32>, tensor<1xi32>) -> tensor<1x1x2x32xf32>
  return %1, %0 : tensor<1x1x2x32xf32>, tensor<1x2x64x32xf32>
}
