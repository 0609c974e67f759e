// RUN: tcomp opt %s --cse | filecheck %s

!t = tensor<4xf32>

// The two negations are alike only once the two exponentials have become one.
// CHECK-LABEL: @chains
// CHECK-NEXT:    %[[EXP:.+]] = "ttir.exp"(%arg0)
// CHECK-NEXT:    %[[NEG:.+]] = "ttir.neg"(%[[EXP]])
// CHECK-NEXT:    return %[[NEG]], %[[NEG]]
func.func @chains(%x: !t) -> (!t, !t) {
  %0 = "ttir.exp"(%x) : (!t) -> !t
  %1 = "ttir.neg"(%0) : (!t) -> !t
  %2 = "ttir.exp"(%x) : (!t) -> !t
  %3 = "ttir.neg"(%2) : (!t) -> !t
  return %1, %3 : !t, !t
}
