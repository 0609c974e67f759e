// RUN: tcomp opt %s --convert-ttir-to-ttnn --ttnn-layout --ttnn-workaround --ttnn-host-fallback --ttnn-fold-conversions --ttnn-normalize-types | filecheck %s

// CHECK-LABEL: @truth
// CHECK-SAME:    (%arg0: tensor<4xbf16, {{.*}}>) -> tensor<4xbf16,
// CHECK-NEXT:    %[[NOT:.+]] = "ttnn.logical_not"(%arg0)
// CHECK-NEXT:    return %[[NOT]]
func.func @truth(%x: tensor<4xi1>) -> tensor<4xi1> {
  %0 = "ttir.logical_not"(%x) : (tensor<4xi1>) -> tensor<4xi1>
  return %0 : tensor<4xi1>
}

// CHECK-LABEL: @wraps
// CHECK-SAME:    (%arg0: tensor<4xsi32, {{.*}}>) -> tensor<4xsi32,
// CHECK:         fill_value = 255
// CHECK:         "ttnn.bitwise_and"
func.func @wraps(%x: tensor<4xi8>) -> tensor<4xi8> {
  %0 = "ttir.multiply"(%x, %x) : (tensor<4xi8>, tensor<4xi8>) -> tensor<4xi8>
  return %0 : tensor<4xi8>
}
