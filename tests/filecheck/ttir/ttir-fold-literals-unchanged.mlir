// RUN: tcomp opt %s --ttir-fold-literals | filecheck %s

!t = tensor<2xf32>

// IEEE 754 leaves exp more than one answer.
// CHECK-LABEL: @not_correctly_rounded
// CHECK:         %[[EXP:.+]] = "ttir.exp"
// CHECK-NEXT:    return %[[EXP]]
func.func @not_correctly_rounded() -> !t {
  %one = "ttir.constant"() <{value = dense<1.0> : !t}> : () -> !t
  %0 = "ttir.exp"(%one) : (!t) -> !t
  return %0 : !t
}

// CHECK-LABEL: @not_one_number
// CHECK:         %[[NEG:.+]] = "ttir.neg"
// CHECK-NEXT:    return %[[NEG]]
func.func @not_one_number() -> !t {
  %weights = "ttir.constant"() <{value = dense<[1.0, 2.0]> : !t}> : () -> !t
  %0 = "ttir.neg"(%weights) : (!t) -> !t
  return %0 : !t
}
