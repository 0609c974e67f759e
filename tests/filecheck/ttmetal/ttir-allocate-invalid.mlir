// RUN: tcomp opt %s --ttir-allocate --verify-diagnostics

#l1 = #ttcore.memory_space<l1>
!t = tensor<512x512xf32, #ttcore.metal_layout<(d0, d1) -> (d0, d1), undef, <1x1>, memref<512x512xf32, #l1>>>

// Either would fit a core, but not both.
func.func @two_mebibytes(%x: !t,
                         // expected-error @below {{512x512xf32 takes 1.0 MiB of L1 on a core}}
                         %y: !t) -> (!t, !t) {
  return %x, %y : !t, !t
}
