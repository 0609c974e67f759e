// RUN: tcomp opt %s --ttir-to-ttmetal-pipeline=fallback=false --verify-diagnostics

#l1 = #ttcore.metal_layout<(d0, d1) -> (d0, d1), undef, <1x1>, memref<32x32xf32, #ttcore.memory_space<l1>>>
!t = tensor<32x32xf32, #l1>

func.func @needs_the_host(%x: !t) -> !t {
  // expected-error @below {{1 op would run on the host, and fallback is off}}
  %0 = "ttir.exp"(%x) : (!t) -> !t
  return %0 : !t
}
