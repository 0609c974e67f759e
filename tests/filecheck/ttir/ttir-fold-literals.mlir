// RUN: tcomp opt %s --ttir-fold-literals | filecheck %s

!t = tensor<4xf32>

// CHECK-LABEL: @chain
// CHECK-NEXT:    %[[ROOT:.+]] = "ttir.constant"() <{value = dense<3.0{{.*}}> : tensor<4xf32>}>
// CHECK-NEXT:    return %[[ROOT]]
func.func @chain() -> !t {
  %ten = "ttir.constant"() <{value = dense<10.0> : !t}> : () -> !t
  %one = "ttir.constant"() <{value = dense<1.0> : !t}> : () -> !t
  %0 = "ttir.subtract"(%ten, %one) : (!t, !t) -> !t
  %1 = "ttir.sqrt"(%0) : (!t) -> !t
  return %1 : !t
}
