// RUN: tcomp opt %s --ttir-allocate | filecheck %s

#l1 = #ttcore.memory_space<l1>
!one = tensor<64x64xf32, #ttcore.metal_layout<(d0, d1) -> (d0, d1), undef, <1x1>, memref<64x64xf32, #l1>>>
!four = tensor<64x64xf32, #ttcore.metal_layout<(d0, d1) -> (d0, d1), undef, <2x2>, memref<32x32xf32, #l1>>>

// A size is that of one core's shard. The last buffer takes the address that the argument had.
// CHECK-LABEL: @there_and_back
// CHECK-NEXT:    ttmetal.arg_alloc %arg0 at [[FIRST:[0-9]+]] size 16384
// CHECK-NEXT:    %[[SHARDS:.+]] = ttmetal.alloc at {{[0-9]+}} size 4096
// CHECK-NEXT:    %[[SHARDED:.+]] = ttir.to_layout %arg0, %[[SHARDS]]
// CHECK-NEXT:    ttmetal.dealloc %arg0
// CHECK-NEXT:    %[[WHOLE:.+]] = ttmetal.alloc at [[FIRST]] size 16384
// CHECK-NEXT:    %[[GATHERED:.+]] = ttir.to_layout %[[SHARDED]], %[[WHOLE]]
// CHECK-NEXT:    ttmetal.dealloc %[[SHARDED]]
// CHECK-NEXT:    return %[[GATHERED]]
func.func @there_and_back(%x: !one) -> !one {
  %a = ttir.empty() : !four
  %0 = ttir.to_layout %x, %a : !one into !four -> !four
  %b = ttir.empty() : !one
  %1 = ttir.to_layout %0, %b : !four into !one -> !one
  return %1 : !one
}
