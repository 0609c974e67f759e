// RUN: tcomp opt %s --ttir-fuse-caches | filecheck %s

!cache = tensor<1x2x4x8xf32>
!row = tensor<1x2x1x8xf32>
!one = tensor<1x1x1x1xi32>
!places = tensor<1x2x1x8xi32>
!keys = tensor<1x1x1x4xi32>
!seen = tensor<1x1x1x4xi1>
!mask = tensor<1x1x1x4xf32>

// CHECK-LABEL: @decode
// CHECK-NOT:     ttir.le
// CHECK:         "ttir.update_cache"(%arg0, %arg1, %arg2)
// CHECK:         "ttir.scaled_dot_product_attention_decode"(%{{.+}}, %arg0, %arg0, %arg2) <{is_causal = true
func.func @decode(%cache: !cache, %x: !row, %at: tensor<1xi32>) -> !row {
  %one = "ttir.reshape"(%at) <{shape = [1 : i32, 1 : i32, 1 : i32, 1 : i32]}> : (tensor<1xi32>) -> !one
  %places = "ttir.broadcast"(%one) <{broadcast_dimensions = array<i64: 1, 2, 1, 8>}> : (!one) -> !places
  %new = "ttir.scatter"(%cache, %places, %x) <{dim = 2 : i32, scatter_reduce_type = #ttcore.reduce_type<invalid>}> : (!cache, !places, !row) -> !cache
  %keys = "ttir.constant"() <{value = dense<[[[[0, 1, 2, 3]]]]> : !keys}> : () -> !keys
  %seen = "ttir.le"(%keys, %one) : (!keys, !one) -> !seen
  %zero = "ttir.constant"() <{value = dense<0.0> : !mask}> : () -> !mask
  %hidden = "ttir.constant"() <{value = dense<0xFF800000> : !mask}> : () -> !mask
  %mask = "ttir.where"(%seen, %zero, %hidden) : (!seen, !mask, !mask) -> !mask
  %0 = "ttir.scaled_dot_product_attention"(%x, %new, %new, %mask) <{is_causal = false, operandSegmentSizes = array<i32: 1, 1, 1, 1, 0>}> : (!row, !cache, !cache, !mask) -> !row
  return %0 : !row
}
