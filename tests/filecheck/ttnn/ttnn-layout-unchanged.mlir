// RUN: tcomp opt %s --ttnn-layout | filecheck %s

#rows = #ttnn.ttnn_layout<(d0, d1) -> (d0, d1), <1x1>, memref<4x8xf32, #ttnn.buffer_type<dram>>, <interleaved>>
!t = tensor<4x8xf32, #rows>

// CHECK:       #[[$ROWS:.+]] = #ttnn.ttnn_layout<{{.*}}memref<4x8xf32, #dram>
// CHECK-LABEL: @has_a_layout
// CHECK-SAME:    (%arg0: tensor<4x8xf32, #[[$ROWS]]>)
// CHECK-NEXT:    "ttnn.exp"(%arg0) {{.*}} -> tensor<4x8xf32, #[[$ROWS]]>
func.func @has_a_layout(%x: !t) -> !t {
  %0 = "ttnn.exp"(%x) : (!t) -> !t
  return %0 : !t
}
