// RUN: tcomp opt %s --inline | filecheck %s

!t = tensor<4xf32>

// A call within a callee is inlined too, and the private functions then go.
// CHECK-LABEL: @main
// CHECK-NEXT:    %[[NEG:.+]] = "ttir.neg"(%arg1)
// CHECK-NEXT:    %[[DIFFERENCE:.+]] = "ttir.subtract"(%[[NEG]], %arg0)
// CHECK-NEXT:    return %[[DIFFERENCE]]
// CHECK-NOT:   func.func
func.func @main(%x: !t, %y: !t) -> !t {
  %0 = call @outer(%y, %x) : (!t, !t) -> !t
  return %0 : !t
}

func.func private @outer(%a: !t, %b: !t) -> !t {
  %0 = call @inner(%a) : (!t) -> !t
  %1 = "ttir.subtract"(%0, %b) : (!t, !t) -> !t
  return %1 : !t
}

func.func private @inner(%a: !t) -> !t {
  %0 = "ttir.neg"(%a) : (!t) -> !t
  return %0 : !t
}
