// RUN: tcomp opt %s --convert-ttir-to-ttnn --ttnn-fit-l1 | filecheck %s

// CHECK-LABEL: @row_that_fits
// CHECK-NEXT:    %[[PADDED:.+]] = "ttnn.pad"(%arg0)
// CHECK-NEXT:    return %[[PADDED]]
func.func @row_that_fits(%x: tensor<1x48000xf32>) -> tensor<1x48400xf32> {
  %0 = "ttir.pad"(%x) <{padding = array<i32: 0, 0, 200, 200>, value = 0.0 : f32}>
    : (tensor<1x48000xf32>) -> tensor<1x48400xf32>
  return %0 : tensor<1x48400xf32>
}

// CHECK-LABEL: @for_the_host
// CHECK-NEXT:    %[[PADDED:.+]] = "ttnn.pad"(%arg0)
// CHECK-NEXT:    return %[[PADDED]]
func.func @for_the_host(%x: tensor<1x480000xf64>) -> tensor<1x480400xf64> {
  %0 = "ttir.pad"(%x) <{padding = array<i32: 0, 0, 200, 200>, value = 0.0 : f32}>
    : (tensor<1x480000xf64>) -> tensor<1x480400xf64>
  return %0 : tensor<1x480400xf64>
}
