// RUN: tcomp opt %s --ttir-erase-inverse-ops | filecheck %s

!wide = tensor<4x8xf32>
!tall = tensor<8x4xf32>

// CHECK-LABEL: @through_an_elementwise_op
// CHECK-NEXT:    %[[EXP:.+]] = "ttir.exp"(%arg0) : (tensor<4x8xf32>)
// CHECK-NEXT:    return %[[EXP]]
func.func @through_an_elementwise_op(%x: !wide) -> !wide {
  %0 = "ttir.transpose"(%x) <{dim0 = 0 : si32, dim1 = 1 : si32}> : (!wide) -> !tall
  %1 = "ttir.exp"(%0) : (!tall) -> !tall
  %2 = "ttir.permute"(%1) <{permutation = array<i64: 1, 0>}> : (!tall) -> !wide
  return %2 : !wide
}

// The axis moves with the data.
// CHECK-LABEL: @through_a_concat
// CHECK-NEXT:    %[[JOINED:.+]] = "ttir.concat"(%arg0, %arg0) <{dim = 1 : si32
// CHECK-NEXT:    return %[[JOINED]]
func.func @through_a_concat(%x: !wide) -> tensor<4x16xf32> {
  %0 = "ttir.permute"(%x) <{permutation = array<i64: 1, 0>}> : (!wide) -> !tall
  %1 = "ttir.concat"(%0, %0) <{dim = 0 : si32}> : (!tall, !tall) -> tensor<16x4xf32>
  %2 = "ttir.permute"(%1) <{permutation = array<i64: 1, 0>}> : (tensor<16x4xf32>) -> tensor<4x16xf32>
  return %2 : tensor<4x16xf32>
}
