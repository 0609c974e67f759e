// RUN: tcomp opt %s --iree-dispatch-creation-set-encoding | filecheck %s

!t = tensor<100x40xf32>

// CHECK-LABEL: @no_matmul
// CHECK-NEXT:    %[[SUM:.+]] = linalg.add ins(%arg0, %arg0 : {{.*}}) outs(%arg1 :
// CHECK-NEXT:    return %[[SUM]]
func.func @no_matmul(%x: !t, %out: !t) -> !t {
  %0 = linalg.add ins(%x, %x : !t, !t) outs(%out : !t) -> !t
  return %0 : !t
}
