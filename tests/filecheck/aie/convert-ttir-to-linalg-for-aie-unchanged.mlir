// RUN: tcomp opt %s --convert-ttir-to-linalg-for-aie | filecheck %s

!t = tensor<64x64xf32>

// The array runs no reduction but a matmul's.
// CHECK-LABEL: @softmax
// CHECK-NEXT:    %[[SOFTMAX:.+]] = "ttir.softmax"(%arg0)
// CHECK-NEXT:    return %[[SOFTMAX]]
func.func @softmax(%x: !t) -> !t {
  %0 = "ttir.softmax"(%x) <{dimension = 1 : si32}> : (!t) -> !t
  return %0 : !t
}
