// RUN: tcomp opt %s --ttir-keep-caches | filecheck %s

!cache = tensor<1x1x32x32xbf16>
#kv = #ttcore.argument_type<kv_cache>

// CHECK-NOT: tcomp.state
// CHECK:     @only_read
// CHECK-NOT: tcomp.state
func.func @only_read(%c: !cache {ttcore.argument_type = #kv}) -> !cache {
  return %c : !cache
}

func.func @two_versions(%c: !cache {ttcore.argument_type = #kv}) -> (!cache, !cache) {
  %0 = "ttir.neg"(%c) : (!cache) -> !cache
  %1 = "ttir.abs"(%c) : (!cache) -> !cache
  return %0, %1 : !cache, !cache
}
