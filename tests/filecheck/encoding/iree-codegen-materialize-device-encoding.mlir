// RUN: tcomp opt %s --iree-codegen-materialize-device-encoding | filecheck %s

#a = affine_map<(m, n, k) -> (m, k)>
#b = affine_map<(m, n, k) -> (k, n)>
#c = affine_map<(m, n, k) -> (m, n)>
!lhs = tensor<100x40xf32, #iree_encoding.encoding<operand_index = 0, op_type = matmul,
  element_types = [f32, f32, f32], user_indexing_maps = [#a, #b, #c]>>
!rhs = tensor<40x60xf32, #iree_encoding.encoding<operand_index = 1, op_type = matmul,
  element_types = [f32, f32, f32], user_indexing_maps = [#a, #b, #c]>>
!acc = tensor<100x60xf32, #iree_encoding.encoding<operand_index = 2, op_type = matmul,
  element_types = [f32, f32, f32], user_indexing_maps = [#a, #b, #c]>>

// CHECK-DAG:   #[[$MK:.+]] = affine_map<(d0, d1, d2) -> (d0, d2)>
// CHECK-DAG:   #[[$NK:.+]] = affine_map<(d0, d1, d2) -> (d1, d2)>
// CHECK-DAG:   #[[$MN:.+]] = affine_map<(d0, d1, d2) -> (d0, d1)>

// CHECK-LABEL: @set
// CHECK:         %[[TILES:.+]] = linalg.pack %arg0 padding_value({{.*}} inner_tiles = [128, 16]
// CHECK:         %[[SPLIT:.+]] = tensor.expand_shape %[[TILES]] {{.*}} into tensor<1x3x2x4x16x4x4xf32>
// CHECK:         %[[STORED:.+]] = linalg.transpose ins(%[[SPLIT]] {{.*}} = [0, 1, 2, 3, 6, 4, 5]
// CHECK-NEXT:    return %[[STORED]] : tensor<1x3x2x4x4x16x4xf32>
func.func @set(%x: tensor<100x40xf32>) -> !lhs {
  %0 = iree_encoding.set_encoding %x : tensor<100x40xf32> -> !lhs
  return %0 : !lhs
}

// The right operand's tiles are stored by N first.
// CHECK-LABEL: @matmul
// CHECK-NEXT:    %[[SUM:.+]] = iree_codegen.inner_tiled ins(%arg0, %arg1) outs(%arg2)
// CHECK-SAME:      indexing_maps = [#[[$MK]], #[[$NK]], #[[$MN]]]
// CHECK-SAME:      intrinsic = MFMA_F32_16x16x4_F32
// CHECK-NEXT:    return %[[SUM]]
func.func @matmul(%a: !lhs, %b: !rhs, %c: !acc) -> !acc {
  %0 = linalg.matmul ins(%a, %b : !lhs, !rhs) outs(%c : !acc) -> !acc
  return %0 : !acc
}
