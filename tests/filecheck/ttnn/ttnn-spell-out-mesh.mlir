// RUN: tcomp opt %s --ttnn-layout --ttnn-spell-out-mesh | filecheck %s

module attributes {ttcore.meshes = #ttcore.meshes<[<"mesh" = 2x2>]>} {
  // CHECK-LABEL: @sum(%arg0: tensor<4x8xf32
  // CHECK:         "ttnn.get_device"(){{.*}}mesh_shape 2x2
  // CHECK:         "ttnn.distribute_tensor"(%arg0,{{.*}}[<replicate>, <shard, 1 : i64>]
  // CHECK:         "ttnn.all_reduce"{{.*}} -> tensor<1x1x4x4xf32
  // CHECK:         "ttnn.aggregate_tensor"
  func.func @sum(%x: tensor<4x4xf32> {tcomp.sharding = #ttir.sharding<2x2, 4x8, [0:4, 0:4], [0:4, 4:8], [0:4, 0:4], [0:4, 4:8]>}) -> tensor<4x4xf32> {
    %0 = "ttnn.all_reduce"(%x) <{cluster_axis = 1 : ui32, reduce_type = #ttcore.reduce_type<sum>}> : (tensor<4x4xf32>) -> tensor<4x4xf32>
    return %0 : tensor<4x4xf32>
  }

  // From one corner to the other takes two hops.
  // CHECK-LABEL: @across
  // CHECK:         %[[ZEROS:.+]] = "ttnn.assign"
  // CHECK-NEXT:    %[[HOP:.+]] = "ttnn.point_to_point"(%arg0) <{sender_coord = array<i64: 0, 0>, receiver_coord = array<i64: 0, 1>}>
  // CHECK-NEXT:    "ttnn.point_to_point"(%[[HOP]], %[[ZEROS]]) <{sender_coord = array<i64: 0, 1>, receiver_coord = array<i64: 1, 1>}>
  func.func @across(%x: tensor<4xf32> {tcomp.presharded}) -> (tensor<4xf32> {tcomp.presharded}) {
    %0 = "ttnn.collective_permute"(%x) <{source_target_pairs = dense<[[0, 3]]> : tensor<1x2xi64>}> : (tensor<4xf32>) -> tensor<4xf32>
    return %0 : tensor<4xf32>
  }
}
