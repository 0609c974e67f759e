// RUN: tcomp opt %s --ttir-mark-presharded | filecheck %s

#cut = #ttcore.shard_status<presharded>

// In older dumps the ports are whole, though they are called presharded.
// CHECK-NOT: tcomp.presharded
// CHECK:     return
module attributes {ttcore.meshes = #ttcore.meshes<[<"mesh" = 2x4>]>} {
  func.func @whole(%x: tensor<8xf32> {ttcore.shard_status = #cut}) -> (tensor<8xf32> {ttcore.shard_status = #cut}) {
    %0 = "ttir.mesh_shard"(%x) <{shard_dims = array<i64: -1, 0>, shard_direction = #ttcore.shard_direction<full_to_shard>, shard_shape = array<i64: 4>, shard_type = #ttcore.shard_type<identity>}> : (tensor<8xf32>) -> tensor<2xf32>
    %1 = "ttir.mesh_shard"(%0) <{shard_dims = array<i64: -1, 0>, shard_direction = #ttcore.shard_direction<shard_to_full>, shard_shape = array<i64: 4>, shard_type = #ttcore.shard_type<identity>}> : (tensor<2xf32>) -> tensor<8xf32>
    return %1 : tensor<8xf32>
  }
}
