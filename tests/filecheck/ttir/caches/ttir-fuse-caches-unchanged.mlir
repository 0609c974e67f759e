// RUN: tcomp opt %s --ttir-fuse-caches | filecheck %s

!cache = tensor<1x2x4x8xf32>
!rows = tensor<1x2x2x8xf32>
!places = tensor<1x2x2x8xi32>

// Nothing says that one position follows the other.
// CHECK-LABEL: @any_positions
// CHECK-NEXT:    %[[PLACES:.+]] = "ttir.broadcast"(%arg2)
// CHECK-NEXT:    "ttir.scatter"(%arg0, %[[PLACES]], %arg1)
func.func @any_positions(%cache: !cache, %x: !rows, %at: tensor<1x1x2x1xi32>) -> !cache {
  %places = "ttir.broadcast"(%at) <{broadcast_dimensions = array<i64: 1, 2, 1, 8>}> : (tensor<1x1x2x1xi32>) -> !places
  %0 = "ttir.scatter"(%cache, %places, %x) <{dim = 2 : i32, scatter_reduce_type = #ttcore.reduce_type<invalid>}> : (!cache, !places, !rows) -> !cache
  return %0 : !cache
}
