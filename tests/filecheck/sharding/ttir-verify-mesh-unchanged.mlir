// RUN: tcomp opt %s --ttir-verify-mesh | filecheck %s

// A mesh of one axis is a row.
// CHECK: "ttir.reduce_scatter"
module attributes {ttcore.meshes = #ttcore.meshes<[<"mesh" = 8>]>} {
  func.func @row(%x: tensor<8x8xf32>) -> tensor<1x8xf32> {
    %0 = "ttir.reduce_scatter"(%x) <{reduce_type = #ttcore.reduce_type<sum>, scatter_dim = -2 : si32, cluster_axis = 1 : ui32}> : (tensor<8x8xf32>) -> tensor<1x8xf32>
    return %0 : tensor<1x8xf32>
  }
}
