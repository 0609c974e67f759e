// RUN: tcomp opt %s --iree-codegen-materialize-device-encoding=target=gfx90a | filecheck %s
// RUN: tcomp opt %s --iree-codegen-materialize-device-encoding --iree-gpu-test-target gfx90a \
// RUN:   | filecheck %s
// RUN: tcomp opt %s --iree-gpu-test-target=gfx90a \
// RUN:   --pass-pipeline='builtin.module(func.func(iree-codegen-materialize-device-encoding{test-gpu-encoding-resolver=gpu_data_tiling}))' \
// RUN:   | filecheck %s

#lhs = #iree_encoding.encoding<operand_index = 0, op_type = matmul, element_types = [f32, f32, f32],
  user_indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>,
                        affine_map<(m, n, k) -> (m, n)>]>

// However the target is named, its tiles have 64 rows, where those of gfx942 have 128.
// CHECK: @set(%arg0: tensor<100x40xf32>) -> tensor<2x3x4x4x16x4xf32>
func.func @set(%x: tensor<100x40xf32>) -> tensor<100x40xf32, #lhs> {
  %0 = iree_encoding.set_encoding %x : tensor<100x40xf32> -> tensor<100x40xf32, #lhs>
  return %0 : tensor<100x40xf32, #lhs>
}
