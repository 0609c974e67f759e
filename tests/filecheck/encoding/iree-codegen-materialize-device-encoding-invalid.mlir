// RUN: tcomp opt %s --iree-codegen-materialize-device-encoding --verify-diagnostics

!t = tensor<100x40xf32, #iree_encoding.encoding<operand_index = 0, op_type = matmul,
  element_types = [f32, f32, f32],
  user_indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>,
                        affine_map<(m, n, k) -> (m, n)>]>>

func.func @not_linalg(%x: !t) -> !t {
  // expected-error @below {{cannot take an encoded tensor here; unset its encoding first}}
  %0 = "ttir.exp"(%x) : (!t) -> !t
  return %0 : !t
}
