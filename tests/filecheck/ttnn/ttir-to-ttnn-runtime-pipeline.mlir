// RUN: tcomp opt %s --ttir-to-ttnn-runtime-pipeline | filecheck %s

!t = tensor<32x32xbf16>

// CHECK-LABEL: @main
// CHECK-NEXT:    %[[LAYER:.+]] = "ttnn.matmul"(%arg0, %arg1) {{.*}}activation = "relu"
// CHECK-COUNT-2: "ttnn.deallocate"
// CHECK-NEXT:    return %[[LAYER]]
func.func @main(%x: !t, %w: !t) -> !t {
  %0 = "ttir.matmul"(%x, %w) : (!t, !t) -> !t
  %1 = "ttir.relu"(%0) : (!t) -> !t
  return %1 : !t
}
