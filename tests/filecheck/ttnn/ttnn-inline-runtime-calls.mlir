// RUN: tcomp opt %s --ttnn-inline-runtime-calls | filecheck %s

#host = #ttnn.ttnn_layout<(d0) -> (0, d0), <1x1>, memref<1x1x!ttcore.tile<32x32, f32>, #ttnn.buffer_type<system_memory>>>
#dram = #ttnn.ttnn_layout<(d0) -> (0, d0), <1x1>, memref<1x1x!ttcore.tile<32x32, f32>, #ttnn.buffer_type<dram>>, <interleaved>>
!h = tensor<4xf32, #host>
!t = tensor<4xf32, #dram>

func.func private @send(%w: !h) -> !t {
  %device = "ttnn.get_device"() : () -> !ttnn.device
  %0 = "ttnn.to_device"(%w, %device) : (!h, !ttnn.device) -> !t
  return %0 : !t
}

// CHECK-LABEL: @cached
// CHECK-NEXT:    %[[DEVICE:.+]] = "ttnn.get_device"()
// CHECK-NEXT:    %[[SENT:.+]] = "ttnn.to_device"(%arg1, %[[DEVICE]])
// CHECK-NEXT:    "ttnn.add"(%arg0, %[[SENT]])
// CHECK-NEXT:    "ttnn.deallocate"(%[[SENT]]) {{.*}}retained = "cached"
func.func @cached(%x: !t, %w: !h) -> !t {
  %0 = ttcore.load_cached(@send, [%w]) : (!h) -> !t
  %1 = "ttnn.add"(%x, %0) : (!t, !t) -> !t
  "ttnn.deallocate"(%0) : (!t) -> ()
  return %1 : !t
}
