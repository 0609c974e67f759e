// RUN: tcomp opt %s --ttir-element-type-normalization --verify-diagnostics

func.func @bits(%x: tensor<4xf64>) -> tensor<4xi64> {
  // expected-error @below {{works on the bits of f64, so it cannot be narrowed to f32}}
  %0 = "ttir.bitcast_convert"(%x) : (tensor<4xf64>) -> tensor<4xi64>
  return %0 : tensor<4xi64>
}
