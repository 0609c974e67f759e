// RUN: tcomp opt %s --ttir-implicit-device --split-input-file --verify-diagnostics | filecheck %s

// The pass changes nothing. It holds a grid to the module's device: Blackhole has this one.
#wide = #ttcore.metal_layout<(d0, d1) -> (d0, d1), undef, <1x10>, memref<32x32xf32, #ttcore.memory_space<l1>>>

// CHECK: @on_blackhole
module attributes {tcomp.device = {base = "blackhole"}} {
  func.func @on_blackhole(%x: tensor<32x320xf32, #wide>) {
    return
  }
}

// -----

#wide = #ttcore.metal_layout<(d0, d1) -> (d0, d1), undef, <1x10>, memref<32x32xf32, #ttcore.memory_space<l1>>>

// expected-error @below {{has 8x8 cores}}
func.func @on_wormhole(%x: tensor<32x320xf32, #wide>) {
  return
}
