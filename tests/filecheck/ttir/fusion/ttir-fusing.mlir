// RUN: tcomp opt %s --ttir-fusing | filecheck %s

!t = tensor<4x8xf32>
!column = tensor<4x1xf32>

// CHECK-LABEL: @softmax
// CHECK-NEXT:    %[[SOFTMAX:.+]] = "ttir.softmax"(%arg0) <{dimension = 1 : si32, numericStable = true}>
// CHECK-NEXT:    return %[[SOFTMAX]]
func.func @softmax(%x: !t) -> !t {
  %max = "ttir.max"(%x) <{dim_arg = [1 : i32], keep_dim = true}> : (!t) -> !column
  %shifted = "ttir.subtract"(%x, %max) : (!t, !column) -> !t
  %exp = "ttir.exp"(%shifted) : (!t) -> !t
  %sum = "ttir.sum"(%exp) <{dim_arg = [1 : i32], keep_dim = true}> : (!t) -> !column
  %0 = "ttir.div"(%exp, %sum) : (!t, !column) -> !t
  return %0 : !t
}

// CHECK-LABEL: @silu
// CHECK-NEXT:    %[[SILU:.+]] = "ttir.silu"(%arg0)
// CHECK-NEXT:    return %[[SILU]]
func.func @silu(%x: !t) -> !t {
  %gate = "ttir.sigmoid"(%x) : (!t) -> !t
  %0 = "ttir.multiply"(%gate, %x) : (!t, !t) -> !t
  return %0 : !t
}

// CHECK-LABEL: @linear
// CHECK-NEXT:    %[[LINEAR:.+]] = "ttir.linear"(%arg0, %arg1, %arg2)
// CHECK-NEXT:    return %[[LINEAR]]
func.func @linear(%x: !t, %w: tensor<8x8xf32>, %bias: tensor<8xf32>) -> !t {
  %0 = "ttir.matmul"(%x, %w) : (!t, tensor<8x8xf32>) -> !t
  %1 = "ttir.add"(%0, %bias) : (!t, tensor<8xf32>) -> !t
  return %1 : !t
}
