// RUN: tcomp opt %s --ttnn-decompose-layouts | filecheck %s

#host = #ttnn.ttnn_layout<(d0, d1) -> (d0, d1), <1x1>, memref<4x8xf32, #ttnn.buffer_type<system_memory>>>
#dram = #ttnn.ttnn_layout<(d0, d1) -> (d0, d1), <1x1>,
                          memref<1x1x!ttcore.tile<32x32, bf16>, #ttnn.buffer_type<dram>>, <interleaved>>
!host = tensor<4x8xf32, #host>
!dram = tensor<4x8xbf16, #dram>

// The host converts, so the device holds the tensor in one form only.
// CHECK-LABEL: @send
// CHECK:         %[[NARROW:.+]] = "ttnn.typecast"(%arg0)
// CHECK-NEXT:    %[[TILES:.+]] = "ttnn.to_layout"(%[[NARROW]])
// CHECK-NEXT:    %[[SENT:.+]] = "ttnn.to_device"(%[[TILES]],
// CHECK-NEXT:    return %[[SENT]]
func.func @send(%x: !host) -> !dram {
  %0 = "ttnn.to_tensor_spec"(%x) : (!host) -> !dram
  return %0 : !dram
}

// CHECK-LABEL: @fetch
// CHECK-NEXT:    %[[FETCHED:.+]] = "ttnn.from_device"(%arg0)
// CHECK-NEXT:    %[[WIDE:.+]] = "ttnn.typecast"(%[[FETCHED]])
// CHECK-NEXT:    %[[ROWS:.+]] = "ttnn.to_layout"(%[[WIDE]])
// CHECK-NEXT:    return %[[ROWS]]
func.func @fetch(%x: !dram) -> !host {
  %0 = "ttnn.to_tensor_spec"(%x) : (!dram) -> !host
  return %0 : !host
}
