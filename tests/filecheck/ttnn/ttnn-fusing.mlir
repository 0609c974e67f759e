// RUN: tcomp opt %s --ttnn-fusing | filecheck %s

!t = tensor<32x32xbf16>

// CHECK-LABEL: @activation
// CHECK-NEXT:    %[[MATMUL:.+]] = "ttnn.matmul"(%arg0, %arg1) {{.*}}activation = "relu"
// CHECK-NEXT:    return %[[MATMUL]]
func.func @activation(%x: !t, %w: !t) -> !t {
  %0 = "ttnn.matmul"(%x, %w) : (!t, !t) -> !t
  %1 = "ttnn.relu"(%0) : (!t) -> !t
  return %1 : !t
}

!batch = tensor<1x32x32xbf16>
// CHECK-LABEL: @reshapes
// CHECK-NEXT:    %[[EXP:.+]] = "ttnn.exp"(%arg0) : (tensor<1x32x32xbf16>)
// CHECK-NEXT:    return %[[EXP]]
func.func @reshapes(%x: !batch) -> !batch {
  %0 = "ttnn.reshape"(%x) <{shape = [32 : i32, 32 : i32]}> : (!batch) -> !t
  %1 = "ttnn.exp"(%0) : (!t) -> !t
  %2 = "ttnn.reshape"(%1) <{shape = [1 : i32, 32 : i32, 32 : i32]}> : (!t) -> !batch
  return %2 : !batch
}
