// RUN: tcomp opt %s --ttir-isolate-layouts --verify-diagnostics

#l1 = #ttcore.metal_layout<(d0, d1) -> (d0, d1), undef, <1x1>, memref<32x32xf32, #ttcore.memory_space<l1>>>
!t = tensor<32x32xf32, #l1>

func.func @not_ttir(%x: !t) -> !t {
  // expected-error @below {{cannot take or give a layout in a function that has TTIR}}
  %0 = "ttnn.exp"(%x) : (!t) -> !t
  return %0 : !t
}
