// RUN: tcomp opt %s --iree-stream-specialize-encodings | filecheck %s

#lhs = #iree_encoding.encoding<operand_index = 0, op_type = matmul, element_types = [f32, f32, f32],
  user_indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>,
                        affine_map<(m, n, k) -> (m, n)>]>

// CHECK:       #[[$LAYOUT:.+]] = #iree_encoding.layout<
// CHECK-SAME:    innerTileSizes = [128 : i64, 16 : i64]
// CHECK-SAME:    swizzle =
// CHECK-LABEL: @set
// CHECK-SAME:    -> tensor<100x40xf32, #[[$LAYOUT]]>
// CHECK-NEXT:    iree_encoding.set_encoding %arg0 {{.*}} -> tensor<100x40xf32, #[[$LAYOUT]]>
func.func @set(%x: tensor<100x40xf32>) -> tensor<100x40xf32, #lhs> {
  %0 = iree_encoding.set_encoding %x : tensor<100x40xf32> -> tensor<100x40xf32, #lhs>
  return %0 : tensor<100x40xf32, #lhs>
}
