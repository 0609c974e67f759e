// RUN: tcomp opt %s --ttir-to-ttir-decomposition | filecheck %s

!t = tensor<8x8xbf16>

// Targets have kernels for these, which round less often than their parts would.
// CHECK-LABEL: @whole_ops
// CHECK-NEXT:    %[[SCORES:.+]] = "ttir.matmul"(%arg0, %arg1)
// CHECK-NEXT:    %[[WEIGHTS:.+]] = "ttir.softmax"(%[[SCORES]])
// CHECK-NEXT:    return %[[WEIGHTS]]
func.func @whole_ops(%a: !t, %b: !t) -> !t {
  %0 = "ttir.matmul"(%a, %b) : (!t, !t) -> !t
  %1 = "ttir.softmax"(%0) <{dimension = 1 : si32}> : (!t) -> !t
  return %1 : !t
}
