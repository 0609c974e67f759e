// RUN: tcomp opt %s --ttnn-layout --ttnn-choose-layouts | filecheck %s

// CHECK-DAG: #[[$COLUMN:.+]] = #ttnn.ttnn_layout<{{.*}}memref<4096x1xf32, #dram>
// CHECK-DAG: #[[$SQUARE:.+]] = #ttnn.ttnn_layout<{{.*}}memref<64x64xf32, #dram>

// In tiles the column would take 32 times its size.
// CHECK-LABEL: @column
// CHECK-NEXT:    %[[ROWS:.+]] = "ttnn.to_tensor_spec"(%arg0) {{.*}} -> tensor<64x64xf32, #[[$SQUARE]]>
// CHECK-NEXT:    "ttnn.reshape"(%[[ROWS]]) {{.*}} -> tensor<4096x1xf32, #[[$COLUMN]]>
func.func @column(%x: tensor<64x64xf32>) -> tensor<4096x1xf32> {
  %0 = "ttnn.reshape"(%x) <{shape = [4096 : i32, 1 : i32]}> : (tensor<64x64xf32>) -> tensor<4096x1xf32>
  return %0 : tensor<4096x1xf32>
}
