// RUN: tcomp opt %s --convert-ttir-to-linalg | filecheck %s

// The sum is kept in f32, and rounded once.
// CHECK-LABEL: @matmul
// CHECK:         %[[ZEROS:.+]] = linalg.fill {{.*}} -> tensor<2x4xf32>
// CHECK-NEXT:    %[[SUM:.+]] = linalg.matmul ins(%arg0, %arg1 : {{.*}}) outs(%[[ZEROS]] :
// CHECK:         %[[ROUNDED:.+]] = linalg.generic {{.*}} ins(%[[SUM]] :
// CHECK:           arith.truncf %{{.+}} : f32 to bf16
// CHECK:         return %[[ROUNDED]]
func.func @matmul(%a: tensor<2x8xbf16>, %b: tensor<8x4xbf16>) -> tensor<2x4xbf16> {
  %0 = "ttir.matmul"(%a, %b) : (tensor<2x8xbf16>, tensor<8x4xbf16>) -> tensor<2x4xbf16>
  return %0 : tensor<2x4xbf16>
}

// CHECK-LABEL: @elementwise
// CHECK:         %[[RESULT:.+]] = linalg.generic {{.*}}["parallel"]} ins(%arg0, %arg1 :
// CHECK-NEXT:    ^{{.+}}(%[[X:.+]]: f32, %[[Y:.+]]: f32, %{{.+}}: f32):
// CHECK-NEXT:      %[[DIFFERENCE:.+]] = arith.subf %[[X]], %[[Y]]
// CHECK-NEXT:      linalg.yield %[[DIFFERENCE]]
// CHECK:         return %[[RESULT]]
func.func @elementwise(%x: tensor<4xf32>, %y: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "ttir.subtract"(%x, %y) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @reduction
// CHECK:         linalg.generic {{.*}}["parallel", "reduction"]} ins(%arg0 :
// CHECK:           arith.maximumf
func.func @reduction(%x: tensor<4x8xf32>) -> tensor<4xf32> {
  %0 = "ttir.max"(%x) <{dim_arg = [1 : i32], keep_dim = false}> : (tensor<4x8xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
