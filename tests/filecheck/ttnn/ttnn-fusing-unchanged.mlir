// RUN: tcomp opt %s --ttnn-fusing | filecheck %s

!t = tensor<32x32xbf16>

// CHECK-LABEL: @needed_before_its_activation
// CHECK-NOT:     activation =
// CHECK:         %[[RELU:.+]] = "ttnn.relu"(%[[MATMUL:[0-9]+]])
// CHECK-NEXT:    return %[[MATMUL]], %[[RELU]]
func.func @needed_before_its_activation(%x: !t, %w: !t) -> (!t, !t) {
  %0 = "ttnn.matmul"(%x, %w) : (!t, !t) -> !t
  %1 = "ttnn.relu"(%0) : (!t) -> !t
  return %0, %1 : !t, !t
}

// As a vector, the op would take 32 tiles for one.
!vector = tensor<1024xbf16>
// CHECK-LABEL: @reshapes_that_fill_tiles
// CHECK:         "ttnn.exp"({{.*}}) : (tensor<32x32xbf16>)
func.func @reshapes_that_fill_tiles(%x: !vector) -> !vector {
  %0 = "ttnn.reshape"(%x) <{shape = [32 : i32, 32 : i32]}> : (!vector) -> !t
  %1 = "ttnn.exp"(%0) : (!t) -> !t
  %2 = "ttnn.reshape"(%1) <{shape = [1024 : i32]}> : (!t) -> !vector
  return %2 : !vector
}
