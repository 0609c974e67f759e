// RUN: tcomp opt %s --convert-ttir-to-ttnn --ttnn-fit-l1 | filecheck %s

// CHECK-LABEL: @long_row
// CHECK-NEXT:    %[[COLUMN:.+]] = "ttnn.permute"(%arg0) {{.*}} -> tensor<480000x1xf32>
// CHECK-NEXT:    %[[PADDED:.+]] = "ttnn.pad"(%[[COLUMN]]) {{.*}}padding = array<i32: 200, 200, 0, 0>
// CHECK-NEXT:    %[[ROW:.+]] = "ttnn.permute"(%[[PADDED]])
// CHECK-NEXT:    return %[[ROW]]
func.func @long_row(%x: tensor<1x480000xf32>) -> tensor<1x480400xf32> {
  %0 = "ttir.pad"(%x) <{padding = array<i32: 0, 0, 200, 200>, value = 0.0 : f32}>
    : (tensor<1x480000xf32>) -> tensor<1x480400xf32>
  return %0 : tensor<1x480400xf32>
}

// CHECK-LABEL: @large_image
// CHECK:         %[[FIRST:.+]] = "ttnn.upsample"{{.*}} -> tensor<1x256x512x128xbf16>
// CHECK:         %[[SECOND:.+]] = "ttnn.upsample"{{.*}} -> tensor<1x256x512x128xbf16>
// CHECK-NEXT:    "ttnn.concat"(%[[FIRST]], %[[SECOND]]) <{dim = 3 : si32}>
func.func @large_image(%x: tensor<1x128x256x256xbf16>) -> tensor<1x256x512x256xbf16> {
  %0 = "ttir.upsample2d"(%x) <{scale_factor = 2 : si32, mode = "bilinear"}>
    : (tensor<1x128x256x256xbf16>) -> tensor<1x256x512x256xbf16>
  return %0 : tensor<1x256x512x256xbf16>
}
