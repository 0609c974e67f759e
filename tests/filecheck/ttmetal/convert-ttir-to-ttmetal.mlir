// RUN: tcomp opt %s --convert-ttir-to-ttmetal | filecheck %s

#l1 = #ttcore.memory_space<l1>
!host = tensor<64x32xf32>
!one = tensor<64x32xf32, #ttcore.metal_layout<(d0, d1) -> (d0, d1), undef, <1x1>, memref<64x32xf32, #l1>>>
!two = tensor<64x32xf32, #ttcore.metal_layout<(d0, d1) -> (d0, d1), undef, <2x1>, memref<32x32xf32, #l1>>>

// Each core fetches its half, of 4,096 bytes, in one read.
// CHECK-LABEL: @split_rows
// CHECK-NEXT:    ttmetal.arg_alloc %arg0 at 104224 size 8192
// CHECK-NEXT:    %[[SHARDS:.+]] = ttmetal.alloc at [[TO:[0-9]+]] size 4096
// CHECK-NEXT:    "ttmetal.dispatch"(%arg0, %[[SHARDS]])
// CHECK-NEXT:      noc_async_read [0, 0] at [[TO]] from [0, 0] at 104224 size 4096
// CHECK-NEXT:      noc_async_read [1, 0] at [[TO]] from [0, 0] at 108320 size 4096
// CHECK-NEXT:    })
func.func @split_rows(%x: !one) -> !two {
  %a = ttir.empty() : !two
  %0 = ttir.to_layout %x, %a : !one into !two -> !two
  return %0 : !two
}

// CHECK-LABEL: @from_the_host_and_back
// CHECK:         %[[WRITTEN:.+]] = "ttmetal.host_write"(%arg0,
// CHECK-NEXT:    %[[READ:.+]] = "ttmetal.host_read"(%[[WRITTEN]])
// CHECK:         return %[[READ]]
func.func @from_the_host_and_back(%x: !host) -> !host {
  %a = ttir.empty() : !two
  %0 = ttir.to_layout %x, %a : !host into !two -> !two
  %b = ttir.empty() : !host
  %1 = ttir.to_layout %0, %b : !two into !host -> !host
  return %1 : !host
}
