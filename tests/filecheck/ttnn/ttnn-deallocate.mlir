// RUN: tcomp opt %s --ttnn-layout --ttnn-deallocate | filecheck %s

!t = tensor<4xf32>

// CHECK-LABEL: @after_the_last_use
// CHECK-NEXT:    %[[EXP:.+]] = "ttnn.exp"(%arg0)
// CHECK-NEXT:    %[[NEG:.+]] = "ttnn.neg"(%[[EXP]])
// CHECK-NEXT:    "ttnn.deallocate"(%[[EXP]])
// CHECK-NEXT:    %[[SUM:.+]] = "ttnn.add"(%[[NEG]], %arg0)
// CHECK-NEXT:    "ttnn.deallocate"(%arg0)
// CHECK-NEXT:    "ttnn.deallocate"(%[[NEG]])
// CHECK-NEXT:    return %[[SUM]]
func.func @after_the_last_use(%x: !t) -> !t {
  %0 = "ttnn.exp"(%x) : (!t) -> !t
  %1 = "ttnn.neg"(%0) : (!t) -> !t
  %2 = "ttnn.add"(%1, %x) : (!t, !t) -> !t
  return %2 : !t
}
