// RUN: tcomp opt %s --ttnn-layout --ttnn-unify-caches --ttnn-host-fallback --ttnn-fold-conversions --ttnn-place-state | filecheck %s

// It comes and goes on the host, where its ops run.
// CHECK:      "ttnn.update_cache"(%arg3,
// CHECK-NEXT: %[[SEEN:.+]] = "ttnn.scaled_dot_product_attention_decode"(%arg1, %arg3, %arg3,
// CHECK-NEXT: return %[[SEEN]], %arg3
func.func @step(%x: tensor<1x2x1x32xf32>, %q: tensor<1x1x2x32xf32>, %at: tensor<1xi32>,
    %keys: tensor<1x2x64x32xf32> {tcomp.state = "keys", tcomp.hidden})
    -> (tensor<1x1x2x32xf32>, tensor<1x2x64x32xf32> {tcomp.state = "keys", tcomp.hidden}) {
  %0 = "ttnn.update_cache"(%keys, %x, %at) <{batch_offset = 0 : i32}> : (tensor<1x2x64x32xf32>, tensor<1x2x1x32xf32>, tensor<1xi32>) -> tensor<1x2x64x32xf32>
  %1 = "ttnn.scaled_dot_product_attention_decode"(%q, %0, %0, %at) <{operandSegmentSizes = array<i32: 1, 1, 1, 0, 1, 0>}> : (tensor<1x1x2x32xf32>, tensor<1x2x64x32xf32>, tensor<1x2x64x32xf32>, tensor<1xi32>) -> tensor<1x1x2x32xf32>
  return %1, %0 : tensor<1x1x2x32xf32>, tensor<1x2x64x32xf32>
}
