// RUN: tcomp opt %s --stablehlo-to-ttir-pipeline | filecheck %s

!t = tensor<4xf32>

// The call is inlined, and the sum of two numbers that this exposes is done.
// CHECK-LABEL: @main
// CHECK-NEXT:    %[[SIX:.+]] = "ttir.constant"() <{value = dense<6.0
// CHECK-NEXT:    %[[SCALED:.+]] = "ttir.multiply"(%arg0, %[[SIX]])
// CHECK-NEXT:    return %[[SCALED]]
// CHECK-NOT:   func.func
func.func @main(%x: !t) -> !t {
  %three = stablehlo.constant dense<3.0> : !t
  %six = call @twice(%three) : (!t) -> !t
  %0 = stablehlo.multiply %x, %six : !t
  return %0 : !t
}

func.func private @twice(%x: !t) -> !t {
  %0 = stablehlo.add %x, %x : !t
  return %0 : !t
}
