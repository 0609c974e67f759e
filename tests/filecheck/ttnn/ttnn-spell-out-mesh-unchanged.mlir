// RUN: tcomp opt %s --ttnn-layout --ttnn-spell-out-mesh | filecheck %s

// CHECK:      @gather
// CHECK-NEXT:   %[[ALL:.+]] = "ttnn.all_gather"(%arg0)
// CHECK-NEXT:   return %[[ALL]]
module attributes {ttcore.meshes = #ttcore.meshes<[<"mesh" = 1x2>]>} {
  func.func @gather(%x: tensor<2x4xf32> {tcomp.presharded}) -> (tensor<4x4xf32> {tcomp.presharded}) {
    %0 = "ttnn.all_gather"(%x) <{all_gather_dim = 0 : si32, cluster_axis = 1 : ui32}> : (tensor<2x4xf32>) -> tensor<4x4xf32>
    return %0 : tensor<4x4xf32>
  }
}
