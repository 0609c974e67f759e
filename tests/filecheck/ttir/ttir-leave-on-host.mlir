// RUN: tcomp opt %s --ttir-leave-on-host="reason='no kernel'" | filecheck %s

// CHECK-LABEL: @softmax
// CHECK-NEXT:    %[[SOFTMAX:.+]] = "ttnn.softmax"(%arg0) {{.*}}tcomp.host = "no kernel"
// CHECK-NEXT:    return %[[SOFTMAX]]
func.func @softmax(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %0 = "ttir.softmax"(%x) <{dimension = 1 : si32}> : (tensor<4x8xf32>) -> tensor<4x8xf32>
  return %0 : tensor<4x8xf32>
}
