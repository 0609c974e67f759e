// RUN: tcomp opt %s --convert-ttir-to-ttmetal --ttmetal-serialize-to-binary=output=%t
// RUN: tcomp inspect %t | filecheck %s

#l1 = #ttcore.memory_space<l1>
!host = tensor<64x32xf32>
!two = tensor<64x32xf32, #ttcore.metal_layout<(d0, d1) -> (d0, d1), undef, <2x1>, memref<32x32xf32, #l1>>>

// CHECK: wormhole
// CHECK: send
// CHECK: 64x32xf32
// CHECK: host_write
func.func @send(%x: !host) -> !two {
  %a = ttir.empty() : !two
  %0 = ttir.to_layout %x, %a : !host into !two -> !two
  return %0 : !two
}
