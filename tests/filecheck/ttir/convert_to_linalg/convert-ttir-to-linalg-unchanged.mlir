// RUN: tcomp opt %s --convert-ttir-to-linalg | filecheck %s

// CHECK-LABEL: @unsigned
// CHECK-NEXT:    %[[SUM:.+]] = "ttir.matmul"(%arg0, %arg0)
// CHECK-NEXT:    return %[[SUM]]
func.func @unsigned(%x: tensor<4x4xui32>) -> tensor<4x4xui32> {
  %0 = "ttir.matmul"(%x, %x) : (tensor<4x4xui32>, tensor<4x4xui32>) -> tensor<4x4xui32>
  return %0 : tensor<4x4xui32>
}

// CHECK-LABEL: @scan
// CHECK-NEXT:    %[[PRODUCTS:.+]] = "ttir.cumprod"(%arg0)
// CHECK-NEXT:    return %[[PRODUCTS]]
func.func @scan(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "ttir.cumprod"(%x) <{dim = 0 : i64}> : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
