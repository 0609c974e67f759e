// RUN: tcomp opt %s --ttir-to-ttnn-runtime-pipeline | filecheck %s

#dram = #ttnn.ttnn_layout<(d0, d1) -> (d0, d1), <1x1>,
                          memref<1x1x!ttcore.tile<32x32, bf16>, #ttnn.buffer_type<dram>>, <interleaved>>
!t = tensor<32x32xbf16, #dram>

// Finished TTNN runs as it is written: nothing is fused, and nothing freed.
// CHECK-LABEL: @main
// CHECK-NEXT:    %[[MATMUL:.+]] = "ttnn.matmul"(%arg0, %arg1)
// CHECK-NEXT:    %[[RELU:.+]] = "ttnn.relu"(%[[MATMUL]])
// CHECK-NEXT:    return %[[RELU]]
func.func @main(%x: !t, %w: !t) -> !t {
  %0 = "ttnn.matmul"(%x, %w) : (!t, !t) -> !t
  %1 = "ttnn.relu"(%0) : (!t) -> !t
  return %1 : !t
}
