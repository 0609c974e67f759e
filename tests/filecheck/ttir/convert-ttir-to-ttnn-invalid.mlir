// RUN: tcomp opt %s --convert-ttir-to-ttnn --verify-diagnostics

func.func @not_decomposed(%a: tensor<2x8xf32>, %b: tensor<4x8xf32>) -> tensor<2x4xf32> {
  // expected-error @below {{--ttir-to-ttir-decomposition}}
  %0 = "ttir.dot_general"(%a, %b) <{
    batch_dims_lhs = array<i64>, contract_dims_lhs = array<i64: 1>,
    batch_dims_rhs = array<i64>, contract_dims_rhs = array<i64: 1>
  }> : (tensor<2x8xf32>, tensor<4x8xf32>) -> tensor<2x4xf32>
  return %0 : tensor<2x4xf32>
}
