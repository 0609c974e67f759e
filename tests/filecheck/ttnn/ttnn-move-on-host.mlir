// RUN: tcomp opt %s --ttnn-layout --ttnn-move-on-host=padding=65536 --ttnn-fold-conversions | filecheck %s

// On the device, each 4 bytes of the result would take a row of 32.
// CHECK-LABEL: @thin_result
// CHECK-NEXT:    %[[THIN:.+]] = "ttnn.reshape"(%arg0) {{.*}}tcomp.host = "the device has no room for the padding of 65536x1xf32"
// CHECK-NEXT:    return %[[THIN]]
func.func @thin_result(%x: tensor<256x256xf32>) -> tensor<65536x1xf32> {
  %0 = "ttnn.reshape"(%x) <{shape = [65536 : i32, 1 : i32]}> : (tensor<256x256xf32>) -> tensor<65536x1xf32>
  return %0 : tensor<65536x1xf32>
}
