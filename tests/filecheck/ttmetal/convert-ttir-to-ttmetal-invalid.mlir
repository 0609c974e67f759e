// RUN: tcomp opt %s --convert-ttir-to-ttmetal --verify-diagnostics

#l1 = #ttcore.memory_space<l1>
!host = tensor<288x32xf32>
!nine = tensor<288x32xf32, #ttcore.metal_layout<(d0, d1) -> (d0, d1), undef, <9x1>, memref<32x32xf32, #l1>>>

func.func @more_rows_of_cores_than_there_are(%x: !host) -> !nine {
  // expected-error @below {{has 8x8 cores}}
  %a = ttir.empty() : !nine
  %0 = ttir.to_layout %x, %a : !host into !nine -> !nine
  return %0 : !nine
}
