// RUN: tcomp opt %s --convert-stablehlo-to-ttir --split-input-file --verify-diagnostics

!sizes = tensor<1xi32>

func.func @padding_from_data(%x: tensor<4xf32>, %fill: tensor<f32>, %n: !sizes) -> tensor<9xf32> {
  // expected-error @below {{the padding must be constant, since shapes are static}}
  %0 = stablehlo.dynamic_pad %x, %fill, %n, %n, %n
      : (tensor<4xf32>, tensor<f32>, !sizes, !sizes, !sizes) -> tensor<9xf32>
  return %0 : tensor<9xf32>
}

// -----

func.func @another_shape(%x: tensor<8xf32>) -> tensor<2x4xf32> {
  %shape = stablehlo.constant dense<[4, 2]> : tensor<2xi32>
  // expected-error @below {{the shape is given as [4, 2], but is declared 2x4xf32}}
  %0 = stablehlo.dynamic_reshape %x, %shape : (tensor<8xf32>, tensor<2xi32>) -> tensor<2x4xf32>
  return %0 : tensor<2x4xf32>
}
