// RUN: tcomp opt %s --ttir-fusing | filecheck %s

!t = tensor<4x8xf32>

// CHECK-LABEL: @gate_of_another_value
// CHECK-NEXT:    %[[GATE:.+]] = "ttir.sigmoid"(%arg1)
// CHECK-NEXT:    "ttir.multiply"(%[[GATE]], %arg0)
func.func @gate_of_another_value(%x: !t, %y: !t) -> !t {
  %gate = "ttir.sigmoid"(%y) : (!t) -> !t
  %0 = "ttir.multiply"(%gate, %x) : (!t, !t) -> !t
  return %0 : !t
}

// A linear would multiply a second time.
// CHECK-LABEL: @matmul_with_another_use
// CHECK-NEXT:    %[[MATMUL:.+]] = "ttir.matmul"(%arg0, %arg1)
// CHECK-NEXT:    %[[SUM:.+]] = "ttir.add"(%[[MATMUL]], %arg2)
// CHECK-NEXT:    return %[[MATMUL]], %[[SUM]]
func.func @matmul_with_another_use(%x: !t, %w: tensor<8x8xf32>, %bias: tensor<8xf32>) -> (!t, !t) {
  %0 = "ttir.matmul"(%x, %w) : (!t, tensor<8x8xf32>) -> !t
  %1 = "ttir.add"(%0, %bias) : (!t, tensor<8xf32>) -> !t
  return %0, %1 : !t, !t
}
