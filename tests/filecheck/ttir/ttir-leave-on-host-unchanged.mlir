// RUN: tcomp opt %s --ttir-leave-on-host | filecheck %s

!t = tensor<4xf32>

// CHECK-LABEL: @taken_by_the_target
// CHECK-NEXT:    %[[EXP:.+]] = linalg.exp ins(%arg0 : tensor<4xf32>) outs(%arg1 : tensor<4xf32>)
// CHECK-NOT:       tcomp.host
// CHECK-NEXT:    return %[[EXP]]
func.func @taken_by_the_target(%x: !t, %out: !t) -> !t {
  %0 = linalg.exp ins(%x : !t) outs(%out : !t) -> !t
  return %0 : !t
}
