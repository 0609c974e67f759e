// RUN: tcomp opt %s --ttnn-layout --const-eval-hoist-transform | filecheck %s

!t = tensor<2x2xf32>

// CHECK-LABEL: func.func private @main_const_eval_0()
// CHECK:         "ttnn.constant"
// CHECK:         %[[EXP:.+]] = "ttnn.exp"
// CHECK-NEXT:    return %[[EXP]]
// CHECK-LABEL: func.func @main(
// CHECK-NEXT:    %[[CACHED:.+]] = ttcore.load_cached(@main_const_eval_0, [])
// CHECK-NEXT:    "ttnn.matmul"(%arg0, %[[CACHED]])
func.func @main(%x: !t) -> !t {
  %w = "ttnn.constant"() <{value = dense<[[1.0, 2.0], [3.0, 4.0]]> : !t}> : () -> !t
  %0 = "ttnn.exp"(%w) : (!t) -> !t
  %1 = "ttnn.matmul"(%x, %0) : (!t, !t) -> !t
  return %1 : !t
}
