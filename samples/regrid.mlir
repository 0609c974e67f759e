// A ragged matrix goes from the host to one core, becomes tiles on 3x2 cores, and ends in DRAM.
#l1 = #ttcore.memory_space<l1>
#dram = #ttcore.memory_space<dram>
#one_core = #ttcore.metal_layout<(d0, d1) -> (d0, d1), undef, <1x1>, memref<106x70xf32, #l1>>
#six_cores = #ttcore.metal_layout<(d0, d1) -> (d0, d1), zero, <3x2>, memref<2x2x!ttcore.tile<32x32, f32>, #l1>>
#in_dram = #ttcore.metal_layout<(d0, d1) -> (d0, d1), undef, <1x1>, memref<4x3x!ttcore.tile<32x32, f32>, #dram>>

!host = tensor<106x70xf32>
!one_core = tensor<106x70xf32, #one_core>
!six_cores = tensor<106x70xf32, #six_cores>
!in_dram = tensor<106x70xf32, #in_dram>

func.func @regrid(%x: !host) -> !in_dram {
  %a = ttir.empty() : !one_core
  %0 = ttir.to_layout %x, %a : !host into !one_core -> !one_core
  %b = ttir.empty() : !six_cores
  %1 = ttir.to_layout %0, %b : !one_core into !six_cores -> !six_cores
  %c = ttir.empty() : !in_dram
  %2 = ttir.to_layout %1, %c : !six_cores into !in_dram -> !in_dram
  return %2 : !in_dram
}
