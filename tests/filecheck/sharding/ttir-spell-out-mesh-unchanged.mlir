// RUN: tcomp opt %s --ttir-spell-out-mesh | filecheck %s

// CHECK:      @sum
// CHECK-NEXT:   %[[SUM:.+]] = "ttir.reduce_scatter"(%arg0)
// CHECK-NEXT:   return %[[SUM]]
module attributes {ttcore.meshes = #ttcore.meshes<[<"mesh" = 1x2>]>} {
  func.func @sum(%x: tensor<4xf32> {tcomp.presharded}) -> (tensor<2xf32> {tcomp.presharded}) {
    %0 = "ttir.reduce_scatter"(%x) <{cluster_axis = 1 : ui32, reduce_type = #ttcore.reduce_type<sum>, scatter_dim = 0 : si32}> : (tensor<4xf32>) -> tensor<2xf32>
    return %0 : tensor<2xf32>
  }
}
