// RUN: tcomp opt %s --convert-ttir-to-linalg-for-aie | filecheck %s

!t = tensor<64x64xf32>

// CHECK-LABEL: @matmul_and_add
// CHECK:         %[[MATMUL:.+]] = linalg.matmul {tcomp.completes = ["ttir.matmul"]} ins(%arg0, %arg1 :
// CHECK:         %[[SUM:.+]] = linalg.generic {{.*}} ins(%[[MATMUL]], %arg0 :
// CHECK:           arith.addf
// CHECK:         return %[[SUM]]
func.func @matmul_and_add(%x: !t, %w: !t) -> !t {
  %0 = "ttir.matmul"(%x, %w) : (!t, !t) -> !t
  %1 = "ttir.add"(%0, %x) : (!t, !t) -> !t
  return %1 : !t
}
