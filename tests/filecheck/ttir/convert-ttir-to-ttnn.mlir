// RUN: tcomp opt %s --convert-ttir-to-ttnn | filecheck %s

// CHECK-LABEL: @twin
// CHECK-NEXT:    %[[DIFFERENCE:.+]] = "ttnn.subtract"(%arg1, %arg0)
// CHECK-NEXT:    return %[[DIFFERENCE]]
func.func @twin(%x: tensor<4xf32>, %y: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "ttir.subtract"(%y, %x) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @broadcast
// CHECK-NEXT:    "ttnn.repeat"(%arg0) <{repeat_dims = #ttnn.shape<1x8>}>
func.func @broadcast(%x: tensor<4x1xf32>) -> tensor<4x8xf32> {
  %0 = "ttir.broadcast"(%x) <{broadcast_dimensions = array<i64: 1, 8>}>
      : (tensor<4x1xf32>) -> tensor<4x8xf32>
  return %0 : tensor<4x8xf32>
}

// The library takes and gives images as one column of pixels.
// CHECK-LABEL: @pool
// CHECK-NEXT:    %[[FLAT:.+]] = "ttnn.reshape"(%arg0) {{.*}} -> tensor<1x1x64x16xbf16>
// CHECK-NEXT:    %[[POOLED:.+]] = "ttnn.max_pool2d"(%[[FLAT]]) {{.*}} -> tensor<1x1x16x16xbf16>
// CHECK-NEXT:    "ttnn.reshape"(%[[POOLED]]) {{.*}} -> tensor<1x4x4x16xbf16>
func.func @pool(%x: tensor<1x8x8x16xbf16>) -> tensor<1x4x4x16xbf16> {
  %0 = "ttir.max_pool2d"(%x) <{
    kernel = 2 : i32, stride = 2 : i32, dilation = 1 : i32, padding = 0 : i32, ceil_mode = false
  }> : (tensor<1x8x8x16xbf16>) -> tensor<1x4x4x16xbf16>
  return %0 : tensor<1x4x4x16xbf16>
}
