// RUN: tcomp opt %s --ttnn-inline-runtime-calls | filecheck %s

#dram = #ttnn.ttnn_layout<(d0) -> (0, d0), <1x1>, memref<1x1x!ttcore.tile<32x32, f32>, #ttnn.buffer_type<dram>>, <interleaved>>
!t = tensor<4xf32, #dram>

func.func private @ones() -> !t {
  %0 = "ttnn.full"() <{fill_value = 1.0 : f32, shape = #ttnn.shape<4>}> : () -> !t
  return %0 : !t
}

// CHECK-LABEL: @run_once_at_load
// CHECK-NEXT:    %[[ONES:.+]] = ttcore.load_cached(@ones, [])
// CHECK-NEXT:    %[[SUM:.+]] = "ttnn.add"(%arg0, %[[ONES]])
// CHECK-NEXT:    return %[[SUM]]
func.func @run_once_at_load(%x: !t) -> !t {
  %0 = ttcore.load_cached(@ones, []) : () -> !t
  %1 = "ttnn.add"(%x, %0) : (!t, !t) -> !t
  return %1 : !t
}
