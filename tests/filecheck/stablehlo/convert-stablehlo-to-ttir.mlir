// RUN: tcomp opt %s --convert-stablehlo-to-ttir | filecheck %s

// CHECK-LABEL: @elementwise
// CHECK-NEXT:    %[[DIFFERENCE:.+]] = "ttir.subtract"(%arg1, %arg0)
// CHECK-NEXT:    %[[EXP:.+]] = "ttir.exp"(%[[DIFFERENCE]])
// CHECK-NEXT:    return %[[EXP]]
func.func @elementwise(%x: tensor<4xf32>, %y: tensor<4xf32>) -> tensor<4xf32> {
  %0 = stablehlo.subtract %y, %x : tensor<4xf32>
  %1 = stablehlo.exponential %0 : tensor<4xf32>
  return %1 : tensor<4xf32>
}

// CHECK-LABEL: @sum
// CHECK-NEXT:    %[[SUM:.+]] = "ttir.sum"(%arg0) {{.*}}dim_arg = [1 : i32]
// CHECK-NEXT:    return %[[SUM]]
func.func @sum(%x: tensor<4x8xf32>) -> tensor<4xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [1]
      : (tensor<4x8xf32>, tensor<f32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// TTIR has no such reduction, so the host takes it.
// CHECK-LABEL: @parity
// CHECK:         %[[PARITY:.+]] = "host.reduce"(%arg0, %arg1)
// CHECK-NEXT:    return %[[PARITY]]
func.func @parity(%x: tensor<4x8xi32>, %start: tensor<i32>) -> tensor<4xi32> {
  %0 = stablehlo.reduce(%x init: %start) applies stablehlo.xor across dimensions = [1]
      : (tensor<4x8xi32>, tensor<i32>) -> tensor<4xi32>
  return %0 : tensor<4xi32>
}
