// RUN: tcomp opt %s --convert-linalg-to-aie | filecheck %s

!t = tensor<64x64xf64>

// CHECK-NOT:   aie.device
// CHECK-LABEL: @no_core_has_f64
// CHECK-NEXT:    %[[SUM:.+]] = linalg.matmul {tcomp.host = "{{.*}}f64{{.*}}"} ins(%arg0, %arg1
// CHECK-NEXT:    return %[[SUM]]
func.func @no_core_has_f64(%a: !t, %b: !t, %c: !t) -> !t {
  %0 = linalg.matmul ins(%a, %b : !t, !t) outs(%c : !t) -> !t
  return %0 : !t
}
