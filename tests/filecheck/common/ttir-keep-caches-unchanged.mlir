// RUN: tcomp opt %s --ttir-keep-caches | filecheck %s

!cache = tensor<1x1x32x32xbf16>
#kv = #ttcore.argument_type<kv_cache>

// CHECK-NOT: tcomp.state
// CHECK:     @only_read
// CHECK-NOT: tcomp.state
func.func @only_read(%c: !cache {ttcore.argument_type = #kv}) -> !cache {
  return %c : !cache
}

// XLA may pair a donated cache with the other one's result.
func.func @crossed(%k: !cache {ttcore.kv_cache, tf.aliasing_output = 0 : i32}, %v: !cache) -> !cache {
  %0 = "ttir.neg"(%v) : (!cache) -> !cache
  return %0 : !cache
}

func.func @not_updates(%c: !cache {ttcore.argument_type = #kv}) -> (!cache, !cache) {
  %0 = "ttir.neg"(%c) : (!cache) -> !cache
  %1 = "ttir.abs"(%c) : (!cache) -> !cache
  return %0, %1 : !cache, !cache
}
