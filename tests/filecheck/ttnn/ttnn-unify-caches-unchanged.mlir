// RUN: tcomp opt %s --ttnn-layout --ttnn-unify-caches | filecheck %s

// CHECK-NOT: ttnn.to_tensor_spec
// CHECK:     "ttnn.update_cache"(%arg3, %arg0, %arg2)
// CHECK-NOT: tcomp.host
func.func @step(%x: tensor<1x2x1x32xbf16>, %q: tensor<1x1x2x32xbf16>, %at: tensor<1xi32>,
    %keys: tensor<1x2x64x32xbf16> {tcomp.state = "keys", tcomp.hidden})
    -> (tensor<1x1x2x32xbf16>, tensor<1x2x64x32xbf16> {tcomp.state = "keys", tcomp.hidden}) {
  %0 = "ttnn.update_cache"(%keys, %x, %at) <{batch_offset = 0 : i32}> : (tensor<1x2x64x32xbf16>, tensor<1x2x1x32xbf16>, tensor<1xi32>) -> tensor<1x2x64x32xbf16>
  %1 = "ttnn.scaled_dot_product_attention_decode"(%q, %0, %0, %at) <{operandSegmentSizes = array<i32: 1, 1, 1, 0, 1, 0>}> : (tensor<1x1x2x32xbf16>, tensor<1x2x64x32xbf16>, tensor<1x2x64x32xbf16>, tensor<1xi32>) -> tensor<1x1x2x32xbf16>
  return %1, %0 : tensor<1x1x2x32xbf16>, tensor<1x2x64x32xbf16>
}
