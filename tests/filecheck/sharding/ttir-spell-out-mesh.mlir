// RUN: tcomp opt %s --ttir-spell-out-mesh | filecheck %s

module attributes {ttcore.meshes = #ttcore.meshes<[<"mesh" = 1x2>]>} {
  // CHECK-LABEL: @even(%arg0: tensor<4x8xf32>) -> tensor<4x4xf32>
  // CHECK:         "ttir.mesh_shard"(%arg0){{.*}}shard_dims = array<i64: -1, 1>
  // CHECK:         "ttir.all_gather"
  // CHECK:         "ttir.maximum"
  // CHECK:         "ttir.mesh_shard"{{.*}}shard_type<replicate>
  func.func @even(%x: tensor<4x4xf32> {tcomp.sharding = #ttir.sharding<1x2, 4x8, [0:4, 0:4], [0:4, 4:8]>}) -> tensor<4x4xf32> {
    %0 = "ttir.all_reduce_extremum"(%x) <{cluster_axis = 1 : ui32, reduce_type = #ttcore.reduce_type<max>}> : (tensor<4x4xf32>) -> tensor<4x4xf32>
    return %0 : tensor<4x4xf32>
  }

  // No mesh_shard cuts 3 in two, so the caller does.
  // CHECK-LABEL: @uneven(%arg0: tensor<2xf32> {tcomp.presharded})
  // CHECK-NEXT:    return %arg0
  func.func @uneven(%x: tensor<2xf32> {tcomp.sharding = #ttir.sharding<1x2, 3, [0:2], [2:3]>}) -> (tensor<2xf32> {tcomp.presharded}) {
    return %x : tensor<2xf32>
  }

  // CHECK-LABEL: @constant
  // CHECK-NEXT:    "ttir.constant"() <{value = dense<[1, 2, 3, 4]>
  // CHECK-NEXT:    "ttir.mesh_shard"{{.*}} -> tensor<2xi32>
  func.func @constant() -> (tensor<2xi32> {tcomp.presharded}) {
    %0 = "ttir.sharded_constant"() <{value = dense<[[[1, 2], [3, 4]]]> : tensor<1x2x2xi32>}> : () -> tensor<2xi32>
    return %0 : tensor<2xi32>
  }
}
