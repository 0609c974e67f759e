// RUN: tcomp opt %s --ttir-to-ttnn-backend-pipeline=fallback=false \
// RUN:   --split-input-file --verify-diagnostics

func.func @needs_the_host(%x: tensor<4xf64>) -> tensor<4xf64> {
  // expected-error @below {{1 op would run on the host, and fallback is off}}
  %0 = "ttir.exp"(%x) : (tensor<4xf64>) -> tensor<4xf64>
  return %0 : tensor<4xf64>
}

// -----

#rows = #ttnn.ttnn_layout<(d0, d1) -> (d0, d1), <1x1>, memref<4x8xf32, #ttnn.buffer_type<dram>>, <interleaved>>

func.func @half_laid_out(%x: tensor<4x8xf32, #rows>) -> tensor<4x8xf32> {
  // expected-error @below {{once any tensor has a layout, all must}}
  %0 = "ttnn.exp"(%x) : (tensor<4x8xf32, #rows>) -> tensor<4x8xf32>
  return %0 : tensor<4x8xf32>
}
