// RUN: tcomp opt %s --iree-stream-specialize-encodings=target=gfx1 --verify-diagnostics

#lhs = #iree_encoding.encoding<operand_index = 0, op_type = matmul, element_types = [f32, f32, f32],
  user_indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>,
                        affine_map<(m, n, k) -> (m, n)>]>

// expected-error @unknown {{unknown GPU target 'gfx1'; the targets are gfx908}}
func.func @encoded(%x: tensor<100x40xf32, #lhs>) {
  return
}
