// RUN: tcomp opt %s --ttir-keep-caches | filecheck %s

!cache = tensor<1x1x32x32xbf16>
#kv = #ttcore.argument_type<kv_cache>

// CHECK-LABEL: @updated
// CHECK-SAME:    tcomp.state = "cache0"
// CHECK-SAME:    -> (tensor<1xi32>, tensor<1x1x32x32xbf16> {tcomp.state = "cache0", tcomp.hidden})
// CHECK:         return %arg2, %arg0
func.func @updated(%c: !cache {ttcore.argument_type = #kv}, %x: tensor<1x1x1x32xbf16>, %i: tensor<1xi32>) -> tensor<1xi32> {
  "ttir.update_cache"(%c, %x, %i) <{batch_offset = 0 : i32}> : (!cache, tensor<1x1x1x32xbf16>, tensor<1xi32>) -> ()
  return %i : tensor<1xi32>
}

// CHECK-LABEL: @returned
// CHECK-SAME:    -> (tensor<1x1x32x32xbf16> {tcomp.state = "k"})
func.func @returned(%c: !cache {ttcore.kv_cache, ttir.name = "k", tf.aliasing_output = 0 : i32}) -> !cache {
  %0 = "ttir.neg"(%c) : (!cache) -> !cache
  return %0 : !cache
}
