// RUN: tcomp opt %s --ttnn-layout | filecheck %s

// CHECK-DAG: #[[$TILES:.+]] = #ttnn.ttnn_layout<{{.*}}<2x2x!ttcore.tile<32x32, f32>, #dram>, <interleaved>>
// CHECK-DAG: #[[$HOST:.+]] = #ttnn.ttnn_layout<{{.*}}<64x40xi64, #system_memory>>

// CHECK-LABEL: @padded_to_tiles
// CHECK-SAME:    (%arg0: tensor<64x40xf32, #[[$TILES]]>) -> tensor<64x40xf32, #[[$TILES]]>
// CHECK-NEXT:    "ttnn.exp"(%arg0) {{.*}} -> tensor<64x40xf32, #[[$TILES]]>
func.func @padded_to_tiles(%x: tensor<64x40xf32>) -> tensor<64x40xf32> {
  %0 = "ttnn.exp"(%x) : (tensor<64x40xf32>) -> tensor<64x40xf32>
  return %0 : tensor<64x40xf32>
}

// CHECK-LABEL: @not_a_type_of_the_device
// CHECK-SAME:    (%arg0: tensor<64x40xi64, #[[$HOST]]>)
func.func @not_a_type_of_the_device(%x: tensor<64x40xi64>) -> tensor<64x40xi64> {
  return %x : tensor<64x40xi64>
}
