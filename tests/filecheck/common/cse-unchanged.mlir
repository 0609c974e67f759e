// RUN: tcomp opt %s --cse | filecheck %s

!t = tensor<4xf32>

// CHECK-LABEL: @zeros_of_two_signs
// CHECK-NEXT:    %[[PLUS:.+]] = "ttir.full"() {{.*}}fill_value = 0.0
// CHECK-NEXT:    %[[MINUS:.+]] = "ttir.full"() {{.*}}fill_value = -0.0
// CHECK-NEXT:    return %[[PLUS]], %[[MINUS]]
func.func @zeros_of_two_signs() -> (!t, !t) {
  %0 = "ttir.full"() <{shape = array<i32: 4>, fill_value = 0.0 : f32}> : () -> !t
  %1 = "ttir.full"() <{shape = array<i32: 4>, fill_value = -0.0 : f32}> : () -> !t
  return %0, %1 : !t, !t
}

// CHECK-LABEL: @operands_in_another_order
// CHECK-NEXT:    "ttir.subtract"(%arg0, %arg1)
// CHECK-NEXT:    "ttir.subtract"(%arg1, %arg0)
func.func @operands_in_another_order(%x: !t, %y: !t) -> (!t, !t) {
  %0 = "ttir.subtract"(%x, %y) : (!t, !t) -> !t
  %1 = "ttir.subtract"(%y, %x) : (!t, !t) -> !t
  return %0, %1 : !t, !t
}
